//! The sockets that a program on `landlock` was refused, for explaining its failure.

use std::{collections::BTreeSet, io};

use rustix::io::Errno;

use crate::RefusedSocket;

const MAX_LISTED: usize = 16;

/// The first few sockets that were refused.
#[derive(Default)]
pub struct Refusals(BTreeSet<RefusedSocket>);

impl Refusals {
    pub fn list(&self) -> BTreeSet<RefusedSocket> {
        self.0.clone()
    }

    /// Records the refusal of `socket`, and returns the error that the system call is to fail with.
    pub fn refuse(&mut self, socket: RefusedSocket, error: Errno) -> io::Error {
        if self.0.len() < MAX_LISTED {
            self.0.insert(socket);
        }
        error.into()
    }
}
