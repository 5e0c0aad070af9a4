//! Measures a program's processes and memory against their limits.
//!
//! The limits are sampled because the kernel cannot be asked to keep them. Its resource limits count
//! one process's address space, or all of a user's processes, and do not bind root. A cgroup would
//! do, but an unprivileged node has none to write to.

use std::{collections::HashMap, fs, os::unix::fs::MetadataExt, path::Path};

use rustix::process::{self, Pid};

use crate::{Access, Tier, os::RunLimits};

const KIBIBYTE: u64 = 1024;
const MEBIBYTE: u64 = 1024 * KIBIBYTE;
const BLOCK_BYTES: u64 = 512;
/// On `namespaces` these are in memory, and the program's own. The second holds `/dev/shm`.
const OWN_FILE_SYSTEMS: [&str; 2] = ["/tmp", "/dev"];
// The columns of `/proc/sysvipc/shm`.
const CREATOR_COLUMN: usize = 4;
const RESIDENT_COLUMN: usize = 14;

pub struct Limits {
    most: RunLimits,
    has_namespaces: bool,
    file_systems: Vec<&'static str>,
}

impl Limits {
    pub fn new(most: RunLimits, tier: Tier, access: &Access) -> Self {
        let has_namespaces = tier == Tier::Namespaces;
        let is_the_hosts =
            |dir: &str| access.read.iter().chain(&access.write).any(|it| it == Path::new(dir));
        let file_systems =
            OWN_FILE_SYSTEMS.into_iter().filter(|dir| has_namespaces && !is_the_hosts(dir));
        Self { most, has_namespaces, file_systems: file_systems.collect() }
    }

    /// Says which limit the program is over, if any.
    pub fn exceeded_by(&self, processes: &[Pid]) -> Option<String> {
        let RunLimits { processes: most_processes, memory_bytes } = self.most;
        if processes.len() > most_processes {
            return Some(format!("stopped: more than {most_processes} processes"));
        }
        let is_over = self.memory_of(processes) > memory_bytes;
        is_over.then(|| format!("stopped: more than {} MiB of memory", memory_bytes / MEBIBYTE))
    }

    /// Shared memory is mapped, or in files, or both. The larger of the two counts, so that nothing
    /// counts twice.
    fn memory_of(&self, processes: &[Pid]) -> u64 {
        let (mut private, mut mapped) = (0, 0);
        for pid in processes {
            let status = entry_of(*pid, "status");
            private += bytes_in(&status, "RssAnon:");
            // This entry is slow to read. It has only the process's share of each page.
            if bytes_in(&status, "RssShmem:") > 0 {
                mapped += bytes_in(&entry_of(*pid, "smaps_rollup"), "Pss_Shmem:");
            }
        }
        let in_files = self.in_file_systems() + in_nameless_files(processes) + self.in_segments();
        private + in_files.max(mapped)
    }

    fn in_file_systems(&self) -> u64 {
        let usages = self.file_systems.iter().filter_map(|dir| rustix::fs::statvfs(*dir).ok());
        usages.map(|usage| usage.f_blocks.saturating_sub(usage.f_bfree) * usage.f_frsize).sum()
    }

    /// System V shared memory. Without namespaces, the supervisor makes it for the program.
    fn in_segments(&self) -> u64 {
        let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
        let supervisor = process::getpid().as_raw_nonzero().to_string();
        let resident = |row: &str| {
            let column = |index| row.split_whitespace().nth(index);
            let is_own = self.has_namespaces || column(CREATOR_COLUMN)? == supervisor;
            column(RESIDENT_COLUMN).filter(|_| is_own)?.parse::<u64>().ok()
        };
        table.lines().filter_map(resident).sum()
    }
}

/// The files of `memfd_create`. On `landlock` the supervisor holds such files as the run's `/dev/shm`.
fn in_nameless_files(processes: &[Pid]) -> u64 {
    let mut bytes_by_inode = HashMap::new();
    for pid in processes.iter().chain([&process::getpid()]) {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero()));
        for descriptor in descriptors.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if fs::read_link(&descriptor)
                .is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:"))
                && let Ok(file) = fs::metadata(&descriptor)
            {
                bytes_by_inode.insert(file.ino(), file.blocks() * BLOCK_BYTES);
            }
        }
    }
    bytes_by_inode.values().sum()
}

/// Empty for a process that is gone.
fn entry_of(pid: Pid, name: &str) -> String {
    let bytes = fs::read(format!("/proc/{}/{name}", pid.as_raw_nonzero())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Pages are not used as the unit, because Rustix reads their size from a file that, before Linux 6.4,
/// only root can open in a process that hides its memory.
fn bytes_in(entry: &str, label: &str) -> u64 {
    let amount =
        entry.lines().find_map(|line| line.strip_prefix(label)?.trim().strip_suffix(" kB"));
    amount.and_then(|amount| amount.parse::<u64>().ok()).unwrap_or(0) * KIBIBYTE
}
