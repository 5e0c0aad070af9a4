//! The packs of each repository's latest fetch, so that the next brings only what is new.
//!
//! No run is given any part of it. Files are copied in and out, and never linked, since a run can
//! change the mode of a file that it can read. Nothing here fails: a fault makes a miss.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs,
    io::{self, BufRead, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::tree;
use crate::{kept::read_json, program::ObjectFormat};

const FOLDER: &str = "fleet-node-objects";
const MANIFEST: &str = "manifest.json";
const VERSION: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 16 * 1024 * 1024;
/// It takes no more than this part of the space that it could have.
const LARGEST_SHARE: u64 = 10;
const BUFFER_BYTES: usize = 128 * 1024;

#[derive(Clone)]
pub struct ObjectCache {
    dir: PathBuf,
    max_age: Duration,
    max_bytes: u64,
}

/// What decides which objects a fetch brings.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Extent {
    /// The commits of the branches.
    pub tips: Vec<String>,
    /// One line for each tag, as `packed-refs` has them.
    pub tags: String,
    /// One line for each commit whose parents are missing.
    pub shallow: String,
}

impl Extent {
    pub fn format(&self) -> ObjectFormat {
        ObjectFormat::of(self.tips.first().map_or("", String::as_str))
    }
}

#[derive(Deserialize, Serialize)]
struct Manifest {
    version: u32,
    extent: Extent,
    /// The CRC-32 of each file.
    packs: BTreeMap<String, u32>,
}

impl ObjectCache {
    pub fn below(root: &Path, max_age: Duration) -> Self {
        Self { dir: root.join(FOLDER), max_age, max_bytes: 0 }
    }

    /// Only the holder of the root's lock may call this.
    pub fn resize(&mut self, max_bytes: u64) {
        self.max_bytes = max_bytes;
        self.make_room(0);
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.dir)
    }

    pub fn clear(&self) {
        let _ = tree::remove(&self.dir);
    }

    pub fn forget(&self, url: &str) {
        let _ = tree::remove(&self.entry(url));
    }

    /// Copies the packs for `url` into `git_dir`, and says what they hold.
    pub async fn copy_out(&self, url: &str, git_dir: &Path) -> Option<Extent> {
        let (entry, packs) = (self.entry(url), git_dir.join("objects/pack"));
        if self.max_bytes == 0 || !entry.exists() {
            return None;
        }
        tokio::task::spawn_blocking(move || copy_verified(&entry, &packs)).await.ok()?.ok()
    }

    /// Takes a copy of the packs in `git_dir`, in place of what it had for `url`.
    pub async fn copy_in(&self, url: &str, git_dir: &Path, extent: Extent) {
        if self.max_bytes > 0 {
            let (cache, url, packs) = (self.clone(), url.to_owned(), git_dir.join("objects/pack"));
            let _ = tokio::task::spawn_blocking(move || cache.replace(&url, &packs, extent)).await;
        }
    }

    /// Removes what has expired, and the least recently used until `bytes` more fit. Returns
    /// whether they do.
    pub fn make_room(&self, bytes: u64) -> bool {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries.map(|entry| Entry::at(entry.path())).collect();
        entries.sort_by_key(|entry| Reverse(entry.used));

        let free = self.dir.parent().and_then(|root| fs4::available_space(root).ok()).unwrap_or(0);
        let taken: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let limit = self.max_bytes.min((free + taken) / LARGEST_SHARE);
        let Some(mut room) = limit.checked_sub(bytes) else { return false };
        for entry in entries {
            let is_old = entry.used.elapsed().is_ok_and(|age| age > self.max_age);
            match room.checked_sub(entry.bytes) {
                Some(left) if !is_old => room = left,
                _ => _ = tree::remove(&entry.path),
            }
        }
        true
    }

    fn replace(&self, url: &str, from: &Path, extent: Extent) -> io::Result<()> {
        self.forget(url);
        if !self.make_room(bytes_in(from)) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        fleet_confine::os::create_private_dir(&self.dir)?;
        let new = tempfile::tempdir_in(&self.dir)?;

        let mut packs = BTreeMap::new();
        for file in fs::read_dir(from)? {
            let name = file?.file_name().to_string_lossy().into_owned();
            if is_a_packs(&name) {
                packs.insert(name.clone(), copy(&from.join(&name), &new.path().join(&name))?);
            }
        }
        let manifest = Manifest { version: VERSION, extent, packs };
        fs::write(new.path().join(MANIFEST), serde_json::to_vec(&manifest)?)?;
        fs::rename(new.path(), self.entry(url))
    }

    fn entry(&self, url: &str) -> PathBuf {
        self.dir.join(Uuid::new_v5(&Uuid::NAMESPACE_URL, url.as_bytes()).to_string())
    }
}

struct Entry {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Entry {
    fn at(path: PathBuf) -> Self {
        let used = path.join(MANIFEST).metadata().or_else(|_| path.metadata());
        let used = used.and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        Self { bytes: bytes_in(&path), used, path }
    }
}

/// The size of the files directly in `dir`.
pub fn bytes_in(dir: &Path) -> u64 {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

fn is_a_packs(name: &str) -> bool {
    let digits = name.strip_prefix("pack-").and_then(|rest| rest.split_once('.'));
    digits.is_some_and(|(digits, extension)| {
        digits.bytes().all(|byte| byte.is_ascii_hexdigit()) && ["pack", "idx"].contains(&extension)
    })
}

fn copy_verified(entry: &Path, to: &Path) -> io::Result<Extent> {
    let path = entry.join(MANIFEST);
    let manifest: Manifest = read_json(&path, MAX_MANIFEST_BYTES)?;
    if manifest.version != VERSION {
        return Err(io::Error::other("it is of another release"));
    }

    fs::create_dir_all(to)?;
    for (name, checksum) in &manifest.packs {
        let is_whole = is_a_packs(name) && copy(&entry.join(name), &to.join(name))? == *checksum;
        if !is_whole {
            return Err(io::Error::other("it is damaged"));
        }
    }
    fs::File::options().write(true).open(path)?.set_modified(SystemTime::now())?;
    Ok(manifest.extent)
}

/// Returns the file's CRC-32.
fn copy(from: &Path, to: &Path) -> io::Result<u32> {
    let mut from = io::BufReader::with_capacity(BUFFER_BYTES, fs::File::open(from)?);
    let (mut to, mut checksum) = (fs::File::create_new(to)?, crc32fast::Hasher::new());
    while let chunk @ [_, ..] = from.fill_buf()? {
        checksum.update(chunk);
        to.write_all(chunk)?;
        let copied = chunk.len();
        from.consume(copied);
    }
    Ok(checksum.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_least_recently_used_makes_room_and_what_is_too_large_stays_out() {
        let root = tempfile::tempdir().unwrap();
        let mut cache = ObjectCache::below(root.path(), Duration::MAX);
        cache.resize(25_000);
        for (age, url, bytes) in
            [(1, "a", 10_000), (3, "b", 10_000), (2, "c", 10_000), (0, "d", 30_000)]
        {
            let git_dir = root.path().join(url);
            fs::create_dir_all(git_dir.join("objects/pack")).unwrap();
            fs::write(git_dir.join("objects/pack/pack-00.pack"), vec![0; bytes]).unwrap();
            let extent = Extent { tips: Vec::new(), tags: String::new(), shallow: String::new() };
            cache.copy_in(url, &git_dir, extent).await;
            if let Ok(file) = fs::File::options().write(true).open(cache.entry(url).join(MANIFEST))
            {
                file.set_modified(SystemTime::now() - Duration::from_hours(age)).unwrap();
            }
        }
        assert_eq!(
            ["a", "b", "c", "d"].map(|url| cache.entry(url).exists()),
            [true, false, true, false]
        );
    }
}
