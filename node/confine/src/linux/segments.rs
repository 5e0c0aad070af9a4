//! System V shared memory of the run's own on `landlock`. PostgreSQL cannot start without it.
//!
//! Segment keys and ids are global to the host. So the supervisor creates each segment with
//! `IPC_PRIVATE`, and lets the run use only the ids of those segments. An id is passed in a
//! register, so the run cannot change it after the check.

#![allow(unsafe_code)]

use std::{io, ptr};

use rustix::io::Errno;

use super::notify::Reply;

/// The host has only a few thousand segments for all of its programs.
const MAX_SEGMENTS: usize = 64;
const OWNER_READS_AND_WRITES: i32 = 0o600;

#[derive(Default)]
pub struct Segments(Vec<Segment>);

impl Segments {
    /// Answers `shmget`.
    pub fn get(&mut self, key: i32, size: usize, flags: i32) -> io::Result<Reply> {
        let has = |flag| flags & flag == flag;
        let is_private = key == libc::IPC_PRIVATE;
        let id = match self.0.iter().find(|segment| segment.key == key && !is_private) {
            Some(_) if has(libc::IPC_CREAT | libc::IPC_EXCL) => return Err(Errno::EXIST.into()),
            Some(segment) if size > segment.size => return Err(Errno::INVAL.into()),
            Some(segment) => segment.id,
            None if !is_private && !has(libc::IPC_CREAT) => return Err(Errno::NOENT.into()),
            None if self.0.len() >= MAX_SEGMENTS => return Err(Errno::NOSPC.into()),
            None => self.0.push_mut(Segment::new(key, size)?).id,
        };
        Ok(Reply::Value(id.into()))
    }

    /// Answers `shmat`.
    pub fn attach(&self, id: i32) -> io::Result<Reply> {
        self.position_of(id)?;
        Ok(Reply::LeftToTheKernel)
    }

    /// Answers `shmctl`. Only some commands are allowed, since for others the first argument is not
    /// a segment id.
    pub fn control(&mut self, id: i32, command: i32) -> io::Result<Reply> {
        let position = self.position_of(id)?;
        match command {
            libc::IPC_STAT => Ok(Reply::LeftToTheKernel),
            libc::IPC_RMID => {
                self.0.swap_remove(position);
                Ok(Reply::DONE)
            }
            _ => Err(Errno::PERM.into()),
        }
    }

    fn position_of(&self, id: i32) -> Result<usize, Errno> {
        self.0.iter().position(|segment| segment.id == id).ok_or(Errno::INVAL)
    }
}

/// A segment is marked for removal from the start, and survives only because the supervisor is
/// attached to it. So none is left on the host, however the supervisor ends.
struct Segment {
    key: i32,
    size: usize,
    id: i32,
    address: usize,
}

impl Segment {
    fn new(key: i32, size: usize) -> io::Result<Self> {
        // SAFETY: this takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, size, OWNER_READS_AND_WRITES) };
        if id == -1 {
            return Err(io::Error::last_os_error());
        }

        // SAFETY: the kernel chooses a free address, and nothing here reads what is mapped there.
        let address = unsafe { libc::shmat(id, ptr::null(), libc::SHM_RDONLY) }.addr();
        // SAFETY: this command does not use its pointer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        if address == usize::MAX {
            return Err(Errno::NOMEM.into());
        }
        Ok(Self { key, size, id, address })
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `shmat` gave this address, and nothing refers to the memory there.
        unsafe { libc::shmdt(ptr::without_provenance(self.address)) };
    }
}
