//! A `/dev/shm` of the run's own on `landlock`, for semaphores and POSIX shared memory.
//!
//! The real `/dev/shm` holds the memory of the owner's other programs, and Landlock can only allow
//! a directory as a whole. So the emulated files are anonymous, and the supervisor keeps their
//! names.

use std::{
    collections::HashMap,
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::{
    fs::{MemfdFlags, memfd_create},
    io::Errno,
};

/// Each name takes one of the supervisor's descriptors, of which it may have only 1024.
const MAX_NAMES: usize = 512;

#[derive(Default)]
pub struct SharedMemory(HashMap<String, OwnedFd>);

impl SharedMemory {
    /// Emulates `open` on the file `name`, for reading and writing.
    pub fn open(&mut self, name: &str, flags: i32) -> io::Result<OwnedFd> {
        let has = |flag| flags & flag == flag;
        if has(libc::O_CREAT | libc::O_EXCL) || (has(libc::O_CREAT) && !self.0.contains_key(name)) {
            self.add(name, nameless_file()?)?;
        }

        // The file is reopened, because duplicated descriptors share their offset and their locks.
        let path = format!("/proc/self/fd/{}", self.file(name)?.as_raw_fd());
        let mut options = fs::OpenOptions::new();
        Ok(options.read(true).write(true).truncate(has(libc::O_TRUNC)).open(path)?.into())
    }

    pub fn link(&mut self, old: &str, new: &str) -> io::Result<()> {
        self.add(new, self.file(old)?.try_clone()?)
    }

    pub fn unlink(&mut self, name: &str) -> io::Result<()> {
        Ok(self.0.remove(name).map(drop).ok_or(Errno::NOENT)?)
    }

    fn file(&self, name: &str) -> Result<&OwnedFd, Errno> {
        self.0.get(name).ok_or(Errno::NOENT)
    }

    fn add(&mut self, name: &str, file: OwnedFd) -> io::Result<()> {
        if self.0.contains_key(name) {
            return Err(Errno::EXIST.into());
        }
        if self.0.len() >= MAX_NAMES {
            return Err(Errno::NOSPC.into());
        }
        self.0.insert(name.to_owned(), file);
        Ok(())
    }
}

/// The file's name, if `path` is directly inside `/dev/shm`.
pub fn name_in(path: &str) -> Option<&str> {
    let name = path.strip_prefix("/dev/shm/")?;
    (!name.contains('/') && !["", ".", ".."].contains(&name)).then_some(name)
}

pub fn nameless_file() -> io::Result<OwnedFd> {
    Ok(memfd_create("fleet-node", MemfdFlags::CLOEXEC)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of<T>(result: io::Result<T>) -> Option<Errno> {
        Errno::from_io_error(&result.err()?)
    }

    #[test]
    fn names_behave_as_in_a_directory() {
        let mut memory = SharedMemory::default();
        let anew = libc::O_CREAT | libc::O_EXCL;
        assert_eq!(error_of(memory.open("a", 0)), Some(Errno::NOENT));
        rustix::io::write(memory.open("a", anew).unwrap(), b"kept").unwrap();
        assert_eq!(error_of(memory.open("a", anew)), Some(Errno::EXIST));

        memory.link("a", "b").unwrap();
        memory.unlink("a").unwrap();
        assert_eq!(error_of(memory.unlink("a")), Some(Errno::NOENT));
        let again = fs::File::from(memory.open("b", libc::O_CREAT).unwrap());
        assert_eq!(io::read_to_string(again).unwrap(), "kept");
    }

    #[test]
    fn a_run_cannot_use_up_the_supervisors_descriptors() {
        let mut memory = SharedMemory::default();
        let refusal = (0..=MAX_NAMES)
            .find_map(|number| error_of(memory.open(&number.to_string(), libc::O_CREAT)));
        assert_eq!((refusal, memory.0.len()), (Some(Errno::NOSPC), MAX_NAMES));
    }
}
