//! An attached program's output. It passes through the node, which keeps the end of it to explain a failure.
//!
//! If the node writes to a terminal, the program gets a pty of its own, so that it keeps its colours and
//! progress bars.

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal, Read, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::fstat,
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, OutputModes, Termios},
};
use tokio::task::{self, JoinHandle};

use crate::{Output, Tail, capture::CHUNK_BYTES};

/// The kernel does not tell when a program has changed the modes of its pty.
const LOOK_AT_THE_MODES_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };

/// A pty's master, and the real terminal that it stands for.
pub struct Terminal {
    master: OwnedFd,
    real: OwnedFd,
}

/// The threads that copy a program's output to the node's own: one for each stream, or one for both.
pub struct Relays(Vec<(JoinHandle<io::Result<Tail>>, Option<Terminal>)>);

impl Relays {
    /// Also returns the program's output and errors. If the node's own two streams go to the same place,
    /// the program's share one relay, which keeps their lines in order.
    pub fn start() -> io::Result<(Self, [OwnedFd; 2])> {
        let mut relays = Self(Vec::new());
        let (own_output, own_errors) = (fstat(io::stdout())?, fstat(io::stderr())?);
        let output = relays.add(io::stdout().as_fd())?;
        let errors = match (own_output.st_dev, own_output.st_ino)
            == (own_errors.st_dev, own_errors.st_ino)
        {
            true => output.try_clone()?,
            false => relays.add(io::stderr().as_fd())?,
        };
        Ok((relays, [output, errors]))
    }

    /// Returns the descriptor that the program writes to.
    fn add(&mut self, destination: BorrowedFd) -> io::Result<OwnedFd> {
        let to = File::from(destination.try_clone_to_owned()?);
        let (from, programs, terminal) = if to.is_terminal() {
            let (terminal, slave) = Terminal::like(&to)?;
            (terminal.master.try_clone()?, slave, Some(terminal))
        } else {
            io::pipe().map(|(reader, writer)| (reader.into(), writer.into(), None))?
        };
        let modes = terminal.as_ref().map(|it| termios::tcgetattr(&it.master)).transpose()?;
        self.0.push((task::spawn_blocking(|| relay(from.into(), to, modes)), terminal));
        Ok(programs)
    }

    pub fn terminals(&self) -> io::Result<Vec<Terminal>> {
        let copy = |it: &Terminal| {
            Ok(Terminal { master: it.master.try_clone()?, real: it.real.try_clone()? })
        };
        self.0.iter().flat_map(|(_, terminal)| terminal).map(copy).collect()
    }

    pub async fn finish(self, output: &mut Output) -> io::Result<()> {
        for ((relay, _), tail) in self.0.into_iter().zip([&mut output.stdout, &mut output.stderr]) {
            relay.await??.raw().chunks(CHUNK_BYTES).for_each(|chunk| tail.append(chunk));
        }
        Ok(())
    }
}

impl Terminal {
    /// Also returns the pty's slave, for the program.
    fn like(real: &File) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;

        // The real terminal already translates each newline to CR LF, so this pty must not.
        let mut modes = termios::tcgetattr(real)?;
        modes.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let terminal = Self { master, real: real.try_clone()?.into() };
        terminal.resize()?;
        Ok((terminal, slave))
    }

    pub fn resize(&self) -> io::Result<()> {
        Ok(termios::tcsetwinsize(&self.master, termios::tcgetwinsize(&self.real)?)?)
    }
}

/// If writing to `to` fails, `from` is closed, so the program sees a broken pipe. That tells it all if the
/// reader has gone. Any other failure, such as a full disk, is the error.
fn relay(mut from: File, mut to: File, mut modes: Option<Termios>) -> io::Result<Tail> {
    let (mut tail, mut chunk) = (Tail::default(), vec![0; CHUNK_BYTES]);
    loop {
        if let Some(known) = &mut modes {
            let is_ready =
                poll(&mut [PollFd::new(&from, PollFlags::IN)], Some(&LOOK_AT_THE_MODES_EVERY))
                    == Ok(1);
            let _ = pass_on_new_modes(&from, &to, known);
            if !is_ready {
                continue;
            }
        }
        let Ok(length @ 1..) = from.read(&mut chunk) else { return Ok(tail) };
        tail.append(&chunk[..length]);
        match write_patiently(&mut to, &chunk[..length]) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(tail),
            written => written?,
        }
    }
}

/// A curses program sets the keyboard's modes on its output, which here is not the keyboard's terminal.
fn pass_on_new_modes(pty: &File, real: &File, known: &mut Termios) -> io::Result<()> {
    let now = termios::tcgetattr(pty)?;
    if (now.input_modes, now.local_modes) != (known.input_modes, known.local_modes) {
        let mut wanted = now.clone();
        wanted.output_modes = termios::tcgetattr(real)?.output_modes;
        termios::tcsetattr(real, OptionalActions::Now, &wanted)?;
        *known = now;
    }
    Ok(())
}

/// Another program may have made the stream non-blocking.
fn write_patiently(to: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                let _ = poll(&mut [PollFd::new(to, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
