//! The signals that the node catches, and those that it takes in a program's place.

use std::{fs, io, mem, ptr};

use futures_util::future::select_all;
use rustix::process::{self, Signal};
use tokio::signal::unix::{self, SignalKind};

/// Signals that are caught from the moment that this is made, so one that comes while the node starts is
/// not lost.
pub struct Caught(Vec<(Signal, unix::Signal)>);

impl Caught {
    /// One that is ignored stays so, for every child too. Under `nohup`, the owner means the node to outlast
    /// its terminal.
    pub fn unless_ignored(signals: &[Signal]) -> io::Result<Self> {
        let ignored = ignored_signals()?;
        Self::of(signals.iter().copied().filter(|signal| ignored >> (signal.as_raw() - 1) & 1 == 0))
    }

    fn of(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let listen =
            |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        signals.into_iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let arrivals = self.0.iter_mut().map(|(signal, listener)| {
            Box::pin(async {
                listener.recv().await;
                *signal
            })
        });
        select_all(arrivals).await.0
    }
}

/// Completes on the first SIGINT, SIGTERM or SIGHUP.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signals = Caught::of([Signal::INT, Signal::TERM])?;
    signals.0.append(&mut Caught::unless_ignored(&[Signal::HUP])?.0);
    Ok(async move {
        signals.next().await;
    })
}

/// Stops this process as Ctrl-Z would, and perhaps the rest of its group `with_its_job`.
pub fn stop_until_resumed(with_its_job: bool) {
    with_the_default_action(libc::SIGTSTP, || {
        if with_its_job {
            let _ = process::kill_current_process_group(Signal::TSTP);
        } else {
            let _ = process::kill_process(process::getpid(), Signal::TSTP);
        }
    });
}

/// Ends this process by the signal `number`, so that its parent learns what it would have of the program.
pub fn end_by_signal(number: i32) {
    if let Some(signal) = Signal::from_named_raw(number) {
        with_the_default_action(number, || _ = process::kill_process(process::getpid(), signal));
    }
}

#[allow(unsafe_code)]
fn with_the_default_action(number: i32, send: impl FnOnce()) {
    // SAFETY: all zeros is a valid `sigaction`, and means the default action.
    let (default, mut handler): (libc::sigaction, libc::sigaction) = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to live values.
    unsafe { libc::sigaction(number, &raw const default, &raw mut handler) };
    send();
    // SAFETY: this puts back what was there.
    unsafe { libc::sigaction(number, &raw const handler, ptr::null_mut()) };
}

/// The kernel shows them as a mask, in which the lowest bit is signal 1.
fn ignored_signals() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    Ok(mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0))
}
