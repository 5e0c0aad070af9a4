//! Joins a confined program to the node's own streams and signals, so that it behaves as it would alone.

mod input;
mod output;
mod signals;

use std::{io, os::fd::OwnedFd};

use crate::Output;
use input::Input;
use output::Relays;
pub use signals::Signals;

/// The node's ends of the program's three streams.
pub struct Streams {
    input: Input,
    relays: Relays,
}

impl Streams {
    /// Also returns the program's ends: its input, output and errors.
    pub fn open() -> io::Result<(Self, [OwnedFd; 3])> {
        let (input, stdin) = Input::open()?;
        let (relays, [stdout, stderr]) = Relays::start()?;
        Ok((Self { input, relays }, [stdin, stdout, stderr]))
    }

    pub fn signals(&self) -> io::Result<Signals> {
        Signals::listen(self.relays.terminals()?)
    }

    /// Waits until all that the program wrote has been passed on, and adds the end of it to `output`.
    /// Returns the error with which some of it was lost.
    pub async fn finish(self, output: &mut Output) -> io::Result<Option<io::Error>> {
        self.input.give_back_the_unread()?;
        Ok(self.relays.finish(output).await.err())
    }
}
