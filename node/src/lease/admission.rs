//! Whether the machine has room for another job. These limits stop leasing; they never end a run.

use std::path::PathBuf;

use sysinfo::System;

use crate::{config::Limits, platform::wire::Ceiling};

const MAX_CONCURRENCY: usize = 16;
const MIN_CPU_PERCENT: f64 = 5.0;
const MIN_MEBIBYTES: f64 = 256.0;
const MEBIBYTE: u64 = 1024 * 1024;

/// Measures the machine against its owner's limits.
pub struct Admission {
    limits: Limits,
    /// The platform's. Where both have a limit, the lower holds.
    pub ceiling: Ceiling,
    workspace_root: PathBuf,
    system: System,
}

impl Admission {
    pub fn new(limits: Limits, workspace_root: PathBuf) -> anyhow::Result<Self> {
        Ok(Self { limits, ceiling: Ceiling::default(), workspace_root, system: System::new()? })
    }

    /// How many jobs may run at a time.
    pub fn concurrency(&self) -> usize {
        let most = self.ceiling.max_concurrent_jobs.map_or(MAX_CONCURRENCY, |jobs| jobs as usize);
        self.limits.max_concurrent_jobs.unwrap_or(1).min(most).clamp(1, MAX_CONCURRENCY)
    }

    /// A disk that cannot be measured counts as full.
    pub fn is_disk_below_floor(&self) -> bool {
        let Some(floor) = self.limits.disk_floor() else { return false };
        fs4::available_space(&self.workspace_root).unwrap_or(0) < floor
    }

    /// What the machine is short of at this moment, if anything.
    pub fn shortage(&mut self) -> Option<&'static str> {
        if self.is_disk_below_floor() {
            return Some("free disk space is below the floor");
        }

        let ceiling =
            self.ceiling.max_cpu_percent.map(|percent| percent.clamp(MIN_CPU_PERCENT, 100.0) as u8);
        if let Some(percent) = self.limits.max_cpu_percent.into_iter().chain(ceiling).min() {
            self.system.refresh_cpu_usage();
            if self.system.global_cpu_usage() > f32::from(percent) {
                return Some("the processors are busier than --max-cpu, or the platform's ceiling");
            }
        }

        let ceiling =
            self.ceiling.max_memory_mb.map(|mebibytes| mebibytes.max(MIN_MEBIBYTES) as u64);
        if let Some(mebibytes) = self.limits.max_memory_mb.into_iter().chain(ceiling).min() {
            self.system.refresh_memory();
            if self.system.used_memory() / MEBIBYTE > mebibytes {
                return Some("more memory is in use than --max-memory, or the platform's ceiling");
            }
        }
        None
    }
}
