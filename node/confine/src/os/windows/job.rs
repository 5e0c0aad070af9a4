//! Processes on Windows.
//!
//! Each child lives in a kill-on-close Job Object, from its first instruction. Once the node drops
//! its handle to the child, the processes in that job are strays until the system has ended them.

#![allow(unsafe_code)]

use std::{
    io,
    os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle},
    ptr::{null, null_mut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::process::Command;
use windows_sys::Win32::{
    Foundation::{HANDLE, HANDLE_FLAG_INHERIT, NTSTATUS, SetHandleInformation},
    System::{
        JobObjects::*,
        Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED},
    },
};

use super::succeeded;
use crate::os::RunLimits;

#[link(name = "ntdll")]
unsafe extern "system" {
    // The standard library does not give out the first thread's handle, which `ResumeThread` needs.
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A child whose processes become strays when this is dropped.
pub struct Child {
    pub process: tokio::process::Child,
    job: Arc<Job>,
}

/// Starts a child in a process group of its own, where the owner's Ctrl-C does not reach it.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    Job::new(None)?.spawn(command, CREATE_NEW_PROCESS_GROUP)
}

/// Every child is tethered here, and none has the owner's console to prompt on.
pub fn spawn_tethered(
    command: &mut tokio::process::Command,
    _may_prompt: bool,
) -> io::Result<Child> {
    spawn(command)
}

/// Starts a child with a console of its own, so that it can neither read nor type into the owner's.
/// Only the owner's own program `is_attached` to that console. Past a limit, its allocations or its new processes fail.
pub fn spawn_run(command: &mut Command, limits: RunLimits, is_attached: bool) -> io::Result<Child> {
    Job::new(Some(limits))?.spawn(command, if is_attached { 0 } else { CREATE_NO_WINDOW })
}

impl Drop for Child {
    fn drop(&mut self) {
        self.job.terminate();
        abandoned().push(self.job.clone());
    }
}

/// Kills the strays, and returns how many there were.
pub fn kill_strays() -> usize {
    let mut strays = 0;
    abandoned().retain(|job| {
        // A job that cannot be counted must not read as empty.
        let alive = job.process_count().unwrap_or(1);
        job.terminate();
        strays += alive;
        alive > 0
    });
    strays
}

/// Stops children from inheriting the node's standard handles, which are its console or log file.
pub fn guard_process() -> io::Result<()> {
    let standard_handles =
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    for handle in standard_handles {
        // SAFETY: the call takes no pointer, and fails harmlessly on a handle that is not there.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    Ok(())
}

/// The jobs whose [`Child`] has been dropped, and that may still hold processes.
fn abandoned() -> MutexGuard<'static, Vec<Arc<Job>>> {
    static ABANDONED: Mutex<Vec<Arc<Job>>> = Mutex::new(Vec::new());
    ABANDONED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A Job Object: a set of processes that are limited, counted and ended together.
struct Job(OwnedHandle);

impl Job {
    fn new(limits: Option<RunLimits>) -> io::Result<Self> {
        // SAFETY: both arguments may be null, and nothing else owns the new handle.
        let made = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(made.try_into().map_err(|_| io::Error::last_os_error())?);

        let mut rules = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let basic = &mut rules.BasicLimitInformation;
        // Without the second flag, a crash would open a dialog, or leave a dump that holds secrets.
        basic.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        if let Some(RunLimits { memory_bytes, processes }) = limits {
            basic.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY | JOB_OBJECT_LIMIT_ACTIVE_PROCESS;
            basic.ActiveProcessLimit = processes.try_into().unwrap_or(u32::MAX);
            rules.JobMemoryLimit = memory_bytes.try_into().unwrap_or(usize::MAX);
        }

        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&rules) as u32;
        // SAFETY: `rules` is the structure that this class takes, and `size` is its size.
        succeeded(unsafe {
            SetInformationJobObject(job.handle(), class, (&raw const rules).cast(), size)
        })?;
        Ok(job)
    }

    /// The child starts suspended, so that it cannot start another process before it is in the job.
    fn spawn(self, command: &mut Command, flags: u32) -> io::Result<Child> {
        let process =
            command.creation_flags(flags | CREATE_SUSPENDED).kill_on_drop(true).spawn()?;
        let handle = process.raw_handle().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: both handles stay open until these calls have returned.
        let resumed = unsafe {
            succeeded(AssignProcessToJobObject(self.handle(), handle))?;
            NtResumeProcess(handle)
        };
        if resumed < 0 {
            return Err(io::Error::other(format!("cannot resume the process: {resumed:#x}")));
        }
        Ok(Child { process, job: Arc::new(self) })
    }

    fn terminate(&self) {
        // SAFETY: the handle is open. If this fails, the next count shows it.
        unsafe { TerminateJobObject(self.handle(), 1) };
    }

    fn process_count(&self) -> io::Result<usize> {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let class = JobObjectBasicAccountingInformation;
        let size = size_of_val(&counts) as u32;
        // SAFETY: `counts` is the structure that this class fills in, and `size` is its size.
        succeeded(unsafe {
            QueryInformationJobObject(
                self.handle(),
                class,
                (&raw mut counts).cast(),
                size,
                null_mut(),
            )
        })?;
        Ok(counts.ActiveProcesses as usize)
    }

    fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}
