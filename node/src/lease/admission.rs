//! Whether the machine has room for another job. These limits stop leasing; they never end a run.

use std::path::PathBuf;

use sysinfo::System;

use crate::config::Limits;

pub struct Admission {
    limits: Limits,
    workspace_root: PathBuf,
    system: System,
}

impl Admission {
    pub fn new(limits: Limits, workspace_root: PathBuf) -> anyhow::Result<Self> {
        Ok(Self { limits, workspace_root, system: System::new()? })
    }

    pub fn concurrency(&self) -> usize {
        self.limits.max_concurrent_jobs.unwrap_or(1).clamp(1, 16)
    }

    pub fn is_disk_below_floor(&self) -> bool {
        let free = || fs4::available_space(&self.workspace_root).unwrap_or(0);
        self.limits.disk_floor().is_some_and(|floor| free() < floor)
    }

    pub fn shortage(&mut self) -> Option<&'static str> {
        if self.is_disk_below_floor() {
            return Some("free disk space is below the floor");
        }
        if let Some(percent) = self.limits.max_cpu_percent {
            self.system.refresh_cpu_usage();
            if self.system.global_cpu_usage() > f32::from(percent) {
                return Some("the processors are busier than --max-cpu");
            }
        }
        if let Some(mebibytes) = self.limits.max_memory_mb {
            self.system.refresh_memory();
            if self.system.used_memory() >> 20 > mebibytes {
                return Some("more memory is in use than --max-memory");
            }
        }
        None
    }
}
