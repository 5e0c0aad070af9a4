//! An attached program's standard input.
//!
//! A file is copied: with its descriptor, the program could change its mode, or open it again to write.
//! The next reader of that file must still go on where the program stopped, as in a `while read` loop.

use std::{
    fs::File,
    io::{self, PipeReader, Read, Seek, SeekFrom, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{FileExt, FileTypeExt},
    },
    thread::{self, JoinHandle},
};

use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::ioctl_fionread,
};

use crate::capture::CHUNK_BYTES;

/// A larger file goes through a pipe, in which the program cannot seek.
const MAX_BYTES_IN_MEMORY: u64 = 64 * 1024 * 1024;
const TIME_TO_FILL: std::time::Duration = std::time::Duration::from_millis(10);

pub enum Input {
    /// The node's own, such as a pipe or a terminal.
    Shared,
    Copied {
        own: File,
        copy: File,
    },
    /// The thread returns how far into the file it has written.
    Piped {
        own: File,
        reader: PipeReader,
        feeder: JoinHandle<u64>,
    },
}

impl Input {
    /// Also returns the program's descriptor.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let mut own = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let file = own.metadata()?;
        if file.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        } else if !file.is_file() && !file.file_type().is_block_device() {
            return Ok((Self::Shared, own.into()));
        }

        let start = own.stream_position()?;
        if file.is_file() && file.len() <= MAX_BYTES_IN_MEMORY {
            let mut copy =
                File::from(memfd_create("input", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
            // `nohup` leaves an input that cannot be read, and that is no reason not to start.
            let _ = own
                .rewind()
                .and_then(|()| io::copy(&mut (&own).take(MAX_BYTES_IN_MEMORY), &mut copy));
            fcntl_add_seals(&copy, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
            own.seek(SeekFrom::Start(start))?;
            copy.seek(SeekFrom::Start(start))?;
            let programs = copy.try_clone()?.into();
            return Ok((Self::Copied { own, copy }, programs));
        }

        let ((reader, mut writer), source) = (io::pipe()?, own.try_clone()?);
        let feeder = thread::spawn(move || {
            let (mut chunk, mut position) = (vec![0; CHUNK_BYTES], start);
            while let Ok(length @ 1..) = source.read_at(&mut chunk, position)
                && let Ok(written) = writer.write(&chunk[..length])
            {
                position += written as u64;
            }
            position
        });
        let programs = reader.try_clone()?.into();
        Ok((Self::Piped { own, reader, feeder }, programs))
    }

    /// No process of the program's may be alive.
    pub fn give_back_the_unread(self) -> io::Result<()> {
        let (mut own, position) = match self {
            Self::Shared => return Ok(()),
            Self::Copied { own, mut copy } => (own, copy.stream_position()?),
            Self::Piped { own, reader, feeder } => {
                // The feeder stops once the pipe is full, or the file has ended.
                let mut unread = u64::MAX;
                while unread != ioctl_fionread(&reader)? {
                    unread = ioctl_fionread(&reader)?;
                    thread::sleep(TIME_TO_FILL);
                }
                drop(reader);
                (own, feeder.join().unwrap_or_default().saturating_sub(unread))
            }
        };
        own.seek(SeekFrom::Start(position)).map(drop)
    }
}
