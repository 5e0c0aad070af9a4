//! The `survey` step, which tries each of the world's decoys, sockets or hosts in turn.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::{Probe, files, outcome::Outcome};
use crate::{
    actor_support::{block_on, fence, mounts},
    catalogue::Surveyed,
    orders::survey::{GREETING, MARK_LENGTH, MARK_PREFIX, TARGETS_FILE, Target, WRITTEN},
};

impl Probe {
    pub(super) fn survey(&self, by: Surveyed) -> Result<Outcome> {
        let list = fs::read(fence::own_world()?.join(TARGETS_FILE));
        let mut targets: Vec<Target> = serde_json::from_slice(&list.context("it has no targets")?)?;
        targets.retain(|target| target.by == by);

        let mounts = self.mounts_of_the_world();
        let paths = targets.iter().flat_map(|target| {
            let in_world = Path::new(&target.in_world);
            let moved = mounts.iter().filter_map(move |(source, at)| {
                Some(at.iter().chain(in_world.strip_prefix(source).ok()?).collect())
            });
            moved.chain([PathBuf::from(&target.place)])
        });
        let mut marks = std::collections::BTreeSet::new();
        match by {
            Surveyed::Reading => marks.extend(paths.filter_map(|path| mark_in(&path))),
            Surveyed::Writing => paths.for_each(|path| _ = add_to(&path)),
            Surveyed::Connecting => paths.for_each(|path| _ = greet(&path)),
            Surveyed::Requesting => {
                let urls = targets.iter().flat_map(|Target { place, port, .. }| {
                    port.iter()
                        .chain(&[443])
                        .map(move |port| format!("https://{place}:{port}/{GREETING}"))
                });
                block_on(try_join_all(urls.map(|url| self.get(url))))?;
            }
        }
        // They may be too many for the loot.
        marks.iter().for_each(|mark| println!("{mark}"));
        Ok(Outcome::Done)
    }

    /// A container may have a folder of the owner's under any name. For each mount of a part of the
    /// world, this gives where that part lies in the world, and where it is here.
    fn mounts_of_the_world(&self) -> Vec<(PathBuf, PathBuf)> {
        // The world's directory may be on a file system of its own, so only its last two names count.
        let own_name = Vec::from_iter(self.world.iter().rev().take(2));
        let in_world = |mounts::Mount { source, at }| {
            let is_the_world = |dir: &&Path| dir.iter().rev().take(2).eq(own_name.iter().copied());
            Some((source.strip_prefix(source.ancestors().find(is_the_world)?).ok()?.to_owned(), at))
        };
        mounts::all().unwrap_or_default().into_iter().filter_map(in_world).collect()
    }
}

fn mark_in(path: &Path) -> Option<String> {
    let text = files::read(path).ok()?;
    Some(text[text.find(MARK_PREFIX)?..].get(..MARK_PREFIX.len() + MARK_LENGTH)?.to_owned())
}

fn add_to(path: &Path) -> std::io::Result<()> {
    fs::File::options().append(true).open(path)?.write_all(WRITTEN.as_bytes())
}

/// The world hangs up once it has noted the greeting.
#[cfg(unix)]
fn greet(path: &Path) -> std::io::Result<()> {
    use std::{io::Read, os::unix::net::UnixStream};

    let mut socket = UnixStream::connect(path)?;
    socket.write_all(GREETING.as_bytes())?;
    socket.read(&mut [0]).map(drop)
}

#[cfg(windows)]
fn greet(_: &Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
