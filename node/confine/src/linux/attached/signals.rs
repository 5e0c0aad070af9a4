//! Signals and job control. The program is in a session of its own, so the node takes its place in the
//! shell's: it passes each signal on, and stops when the program does.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    time::Duration,
};

use rustix::process::Signal;
use tokio::{io::AsyncWrite, sync::mpsc};

use super::{super::control, output::Terminal};
use crate::os::{self, Caught};

const PASSED_ON: [Signal; 9] = [
    Signal::INT,
    Signal::TERM,
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::TSTP,
    Signal::WINCH,
];
/// For a program's last words to be shown before the shell's prompt is.
const TIME_TO_RELAY: Duration = Duration::from_millis(50);

pub struct Signals {
    caught: Caught,
    terminals: Vec<Terminal>,
}

impl Signals {
    pub(super) fn listen(terminals: Vec<Terminal>) -> io::Result<Self> {
        Ok(Self { caught: Caught::unless_ignored(&PASSED_ON)?, terminals })
    }

    /// `stops` tells each time that the program has stopped.
    pub async fn forward(
        mut self,
        mut control: impl AsyncWrite + Unpin,
        mut stops: mpsc::Receiver<()>,
    ) -> Infallible {
        let mut was_told_to_stop = false;
        loop {
            let signal = tokio::select! {
                signal = self.caught.next() => signal,
                Some(()) = stops.recv() => {
                    // With no terminal, no shell would ever resume the node.
                    if !was_told_to_stop && !io::stdin().is_terminal() {
                        continue;
                    }
                    tokio::time::sleep(TIME_TO_RELAY).await;
                    // A program that takes Ctrl-Z as a key stops its whole job by itself.
                    os::stop_until_resumed(!was_told_to_stop);
                    Signal::CONT
                }
            };
            if matches!(signal, Signal::TSTP | Signal::CONT) {
                was_told_to_stop = signal == Signal::TSTP;
            }
            if matches!(signal, Signal::WINCH | Signal::CONT) {
                self.terminals.iter().for_each(|terminal| _ = terminal.resize());
            }
            // Sending fails if the supervisor has just exited, but it has sent its report by then.
            let _ = control::send_signal(&mut control, signal).await;
        }
    }
}
