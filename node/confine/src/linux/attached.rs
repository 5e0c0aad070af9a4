//! Joins a confined program to the node's own streams and signals.
//!
//! The program's output passes through the node, which keeps the end of it to explain a failure. If
//! the node writes to a terminal, the program gets a pty of its own, so that it keeps its colours
//! and progress bars.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
    time::Duration,
};

use rustix::{
    fs::{FileType, fstat},
    process::Signal,
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, OutputModes},
};
use tokio::{
    io::AsyncWrite,
    process::Command,
    task::{self, JoinHandle},
    time::{Instant, sleep_until},
};

use super::control;
use crate::{Ending, Output, Result, Tail, capture::CHUNK_BYTES, os::StopSignals};

/// How long a program that was told to stop has to do so by itself.
const GRACE: Duration = Duration::from_secs(5);

/// The program's standard input. A file is copied through a pipe: with its descriptor, the program
/// could change its mode, or open it again to write.
pub fn input() -> io::Result<OwnedFd> {
    let own = io::stdin().as_fd().try_clone_to_owned()?;
    let kind = FileType::from_raw_mode(fstat(&own)?.st_mode);
    if !matches!(kind, FileType::RegularFile | FileType::Directory | FileType::BlockDevice) {
        return Ok(own);
    }

    let (reader, mut writer) = io::pipe()?;
    // A program is free not to read its input, so nothing waits for this thread.
    thread::spawn(move || io::copy(&mut File::from(own), &mut writer));
    Ok(reader.into())
}

/// The threads that copy a program's output to the node's own.
#[derive(Default)]
pub struct Relays {
    stdout: Option<JoinHandle<Tail>>,
    stderr: Option<JoinHandle<Tail>>,
}

impl Relays {
    /// Sets the standard output and standard error of `command`. If the node's own two streams go
    /// to the same place, the program's share one relay, which keeps their lines in order.
    pub fn from_output_of(command: &mut Command) -> io::Result<Self> {
        let (output, stdout) = start_relay(io::stdout().as_fd())?;
        let (errors, stderr) = if are_same_file(io::stdout().as_fd(), io::stderr().as_fd())? {
            (output.try_clone()?, None)
        } else {
            start_relay(io::stderr().as_fd()).map(|(errors, relay)| (errors, Some(relay)))?
        };
        command.stdout(output).stderr(errors);
        Ok(Self { stdout: Some(stdout), stderr })
    }

    /// Waits until all that the program wrote has been passed on, and puts its end in `output`.
    pub async fn finish(self, output: &mut Output) -> io::Result<()> {
        if let Some(relay) = self.stdout {
            output.stdout = relay.await?;
        }
        if let Some(relay) = self.stderr {
            output.stderr = relay.await?;
        }
        Ok(())
    }
}

/// Starts a thread that copies to `destination`. Also returns the descriptor that the program
/// writes to.
fn start_relay(destination: BorrowedFd) -> io::Result<(OwnedFd, JoinHandle<Tail>)> {
    let (reader, writer) = if destination.is_terminal() {
        terminal_like(destination)?
    } else {
        io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
    };
    let destination = File::from(destination.try_clone_to_owned()?);
    Ok((writer, task::spawn_blocking(|| relay(reader.into(), destination))))
}

/// If writing to `to` fails, `from` is closed, so the program sees a broken pipe as it usually
/// would.
fn relay(mut from: File, mut to: File) -> Tail {
    let mut tail = Tail::default();
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = from.read(&mut chunk)
        && to.write_all(&chunk[..length]).is_ok()
    {
        tail.append(&chunk[..length]);
    }
    tail
}

/// Opens a pty with the window size of `model`. Returns the master, for the node, and the slave,
/// for the program.
fn terminal_like(model: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let nodes_end = pty::openpt(flags)?;
    pty::unlockpt(&nodes_end)?;
    let programs_end = pty::ioctl_tiocgptpeer(&nodes_end, flags)?;

    // The real terminal already translates each newline to CR LF, so this pty must not.
    let mut modes = termios::tcgetattr(&programs_end)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&programs_end, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&programs_end, termios::tcgetwinsize(model)?)?;
    Ok((nodes_end, programs_end))
}

fn are_same_file(one: BorrowedFd, other: BorrowedFd) -> io::Result<bool> {
    let (one, other) = (fstat(one)?, fstat(other)?);
    Ok(one.st_dev == other.st_dev && one.st_ino == other.st_ino)
}

/// The signals that would stop the node, and are meant for its program.
pub struct Signals(StopSignals);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        StopSignals::listen().map(Self)
    }

    /// Forwards each signal to the program. Returns if the program is still running [`GRACE`] after
    /// a signal.
    ///
    /// Ctrl-C at a terminal is the exception, since a prompt may take it to mean "clear this line".
    pub async fn forward(mut self, mut control: impl AsyncWrite + Unpin) -> Result<Ending> {
        let mut deadline = None;
        loop {
            tokio::select! {
                signal = self.0.next() => {
                    // Sending fails if the supervisor has just exited, but it has sent its report
                    // by then.
                    let _ = control::send_signal(&mut control, signal).await;
                    if signal != Signal::INT || !io::stdin().is_terminal() {
                        deadline.get_or_insert(Instant::now() + GRACE);
                    }
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return Ok(Ending::Signalled(Signal::KILL.as_raw()));
                }
            }
        }
    }
}
