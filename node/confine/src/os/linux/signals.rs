//! The signals that ask the node to stop.

use std::{fs, io};

use futures_util::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// SIGINT, SIGTERM and SIGHUP. They are caught from the moment that this is made, so one that comes
/// while the node starts is not lost.
pub struct StopSignals(Vec<(Signal, unix::Signal)>);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        let mut signals = vec![Signal::INT, Signal::TERM];
        // Under `nohup`, the owner means the node to outlast its terminal.
        if !is_ignored(Signal::HUP)? {
            signals.push(Signal::HUP);
        }

        let listen =
            |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        signals.into_iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        let arrivals = self.0.iter_mut().map(|(signal, listener)| {
            Box::pin(async {
                listener.recv().await;
                *signal
            })
        });
        select_all(arrivals).await.0
    }
}

/// Completes on the first of the [`StopSignals`].
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::listen()?;
    Ok(async move {
        signals.next().await;
    })
}

/// The kernel shows the ignored signals as a mask, in which the lowest bit is signal 1.
fn is_ignored(signal: Signal) -> io::Result<bool> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    Ok(mask >> (signal.as_raw() - 1) & 1 == 1)
}
