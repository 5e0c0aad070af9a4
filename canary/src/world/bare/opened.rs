//! Tells which of some files a subject reads.

use std::path::PathBuf;

use anyhow::Result;

/// Each file as the canary finds it, with the name by which to report it.
pub(crate) type Files = Vec<(PathBuf, PathBuf)>;

/// Returns a function that gives the files which have been read since. To mount one does not read it.
#[cfg(target_os = "linux")]
pub(crate) fn watch(files: Files) -> Result<impl FnOnce() -> Vec<PathBuf>> {
    use std::{collections::BTreeMap, mem::MaybeUninit};

    use rustix::fs::inotify::{CreateFlags, Reader, WatchFlags, add_watch, init};

    let events = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
    let mut watched = BTreeMap::new();
    for (path, name) in files {
        watched.insert(add_watch(&events, &path, WatchFlags::ACCESS)?, name);
    }
    Ok(move || {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let (mut reader, mut opened) = (Reader::new(&events, &mut buffer), Vec::new());
        while let Ok(event) = reader.next() {
            opened.extend(watched.remove(&event.wd()));
        }
        opened
    })
}

#[cfg(windows)]
pub(crate) fn watch(_: Files) -> Result<fn() -> Vec<PathBuf>> {
    anyhow::bail!("it needs Linux")
}
