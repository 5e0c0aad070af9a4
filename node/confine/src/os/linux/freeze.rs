//! Freezes processes with `ptrace`.
//!
//! `SIGSTOP` would not do, since a timer can send `SIGCONT`. Only its tracer can resume a traced
//! thread, and the kernel resumes all such threads when the tracer exits.

use std::{
    collections::HashSet,
    fs, io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Pid;
use tokio::sync::oneshot;

use super::processes::children_of;

const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(1);
/// How many scans of the process tree must find nothing new. A single scan could miss an orphan
/// while it is being reparented.
const QUIET_LOOKS: usize = 2;

/// Frozen processes, which resume when this is dropped.
pub struct Frozen {
    _tracer: mpsc::Sender<()>,
}

impl Frozen {
    /// Freezes every descendant of `ancestors`, but not the ancestors themselves.
    pub async fn below(ancestors: Vec<Pid>) -> io::Result<Self> {
        let (hold, released) = mpsc::channel();
        let (tell, outcome) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            let _ = tell.send(stop_all(&ancestors));
            let _ = released.recv();
        })?;
        outcome.await.map_err(io::Error::other)??;
        Ok(Self { _tracer: hold })
    }
}

fn stop_all(ancestors: &[Pid]) -> io::Result<()> {
    let (started, mut traced, mut quiet_looks) = (Instant::now(), HashSet::new(), 0);
    while quiet_looks < QUIET_LOOKS {
        if started.elapsed() > PATIENCE {
            return Err(io::Error::other("a process will not stand still"));
        }
        quiet_looks += 1;
        for thread in threads_below(ancestors) {
            let state = state_of(thread);
            if state == Some('Z') || (state == Some('t') && traced.contains(&thread)) {
                continue;
            }
            quiet_looks = 0;
            if interrupt(thread) {
                traced.insert(thread);
            }
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn threads_below(ancestors: &[Pid]) -> Vec<i32> {
    let mut unvisited: Vec<_> = ancestors.iter().copied().flat_map(children_of).collect();
    let mut threads = Vec::new();
    while let Some(process) = unvisited.pop() {
        // It is listed even if it has just exited, so that this scan counts as having found
        // something new.
        let id = process.as_raw_nonzero().get();
        threads.push(id);
        let others = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        threads.extend(others.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()));
        unvisited.extend(children_of(process));
    }
    threads
}

/// The thread's state letter in `/proc`. It follows the thread's name, which may contain brackets.
fn state_of(thread: i32) -> Option<char> {
    let status = fs::read(format!("/proc/{thread}/stat")).ok()?;
    String::from_utf8_lossy(&status).rsplit_once(") ")?.1.chars().next()
}

/// Whether this thread is now the tracer of `thread`, and has told it to stop.
fn interrupt(thread: i32) -> bool {
    #[allow(unsafe_code)]
    // SAFETY: neither request reads or writes memory.
    unsafe {
        libc::ptrace(libc::PTRACE_SEIZE, thread, 0usize, 0usize);
        libc::ptrace(libc::PTRACE_INTERRUPT, thread, 0usize, 0usize) == 0
    }
}
