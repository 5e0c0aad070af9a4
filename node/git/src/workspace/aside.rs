//! Takes things out of a checkout for a snapshot, so that they can be put back.

use std::{
    fs,
    io::{self, ErrorKind},
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fleet_confine::os;

use super::tree;

/// A directory that the run does not have, and where each thing in it came from. Clones share it.
#[derive(Clone)]
pub struct Aside {
    dir: PathBuf,
    origins: Arc<Mutex<Vec<PathBuf>>>,
}

impl Aside {
    /// `dir` is empty, and on the checkout's file system.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, origins: Arc::default() }
    }

    /// Moves away whatever is at `path`, if anything is.
    pub fn take(&self, path: &Path) -> io::Result<()> {
        let path = os::literal(path)?;
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            // Moving a directory writes to it.
            Ok(found) if found.is_dir() => os::restore_access(&path, &found)?,
            Ok(_) => (),
            Err(error) => return Err(error),
        }
        let mut origins = self.origins();
        os::retry_while_locked(|| fs::rename(&path, self.place(origins.len())))?;
        origins.push(path);
        Ok(())
    }

    /// Undoes each move, the last first.
    pub fn put_back(&self) -> io::Result<()> {
        for (number, origin) in self.origins().drain(..).enumerate().rev() {
            // An empty directory stands in for a submodule's.
            let _ = fs::remove_dir(&origin);
            os::retry_while_locked(|| fs::rename(self.place(number), &origin))?;
        }
        Ok(())
    }

    /// Removes all that has been taken so far.
    pub async fn discard(&self) -> io::Result<()> {
        let taken = mem::take(&mut *self.origins()).len();
        for number in 0..taken {
            tree::remove_async(&self.place(number)).await?;
        }
        Ok(())
    }

    fn place(&self, number: usize) -> PathBuf {
        self.dir.join(number.to_string())
    }

    fn origins(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        self.origins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
