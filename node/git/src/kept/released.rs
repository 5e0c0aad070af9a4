//! Opens what releases 5841e49 and 26c7106 kept: a patch, with a ledger and packs beside it.
//!
//! Their files become an entry on first sight. A patch lacks the files that it changes, so it turns
//! into a commit only at the task's next attempt, which has the repository.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufRead, BufReader},
    path::Path,
};

use uuid::Uuid;

use super::{
    entry::{LOCK, WAITING_COMMIT},
    places_for,
    record::{self, Keeper, Record, read_json},
};
use crate::{ObjectId, Result, change::Change, history::History, listed};

pub const PATCH: &str = "work.patch";
/// The edited files as they were before, which a later shallow fetch may not bring.
const ORIGINALS: &str = "originals.pack";
const LEDGER: &str = "ledger.json";
const MAX_LEDGER_BYTES: u64 = 64 * 1024 * 1024;

/// Work that cannot be moved now is left as it is, for the next command.
pub fn migrate(folder: &Path) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let old = paths.filter(|path| path.extension().is_some());
    let tasks: BTreeSet<Uuid> =
        old.filter_map(|path| path.file_stem()?.to_str()?.parse().ok()).collect();
    if !tasks.is_empty()
        && let Ok(turn) = fs::File::create(folder.with_extension("lock"))
        && turn.lock().is_ok()
    {
        tasks.into_iter().for_each(|task| _ = migrate_one(folder, task));
    }
}

/// The files are gathered under a name of their own, so that this can go on after a crash.
fn migrate_one(folder: &Path, task: Uuid) -> io::Result<()> {
    let old = |extension: &str| folder.join(format!("{task}.{extension}"));
    let dir = old("moving");
    let moves =
        [("patch", PATCH), ("json", LEDGER), ("pack", ORIGINALS), ("commit", WAITING_COMMIT)];
    for (extension, name) in moves.into_iter().filter(|(extension, _)| old(extension).exists()) {
        fs::create_dir_all(&dir)?;
        fs::rename(old(extension), dir.join(name))?;
    }
    fs::write(dir.join(LOCK), "")?;

    let ledger = dir.join(LEDGER);
    match if ledger.exists() { read_json(&ledger, MAX_LEDGER_BYTES) } else { Ok(Record::default()) }
    {
        Ok(mut record @ Record { version: None | Some(1), .. }) => {
            if let Ok(patch) = fs::File::open(dir.join(PATCH)) {
                (record.work, record.files) = (Some(PATCH.into()), paths_in(patch));
            }
            if record.held.as_ref().is_some_and(|hold| hold.branch.is_some()) {
                record.terms.keeper = Keeper::Run;
            }
            record.write(&dir)?;
        }
        // The entry is then listed as damaged.
        _ => fs::write(dir.join(record::FILE), "")?,
    }
    let place = places_for(folder, task).into_iter().find(|place| !place.exists());
    fs::rename(dir, place.ok_or(io::ErrorKind::AlreadyExists)?)
}

/// Each file's heading has its path twice: `diff --git a/PATH b/PATH`.
fn paths_in(patch: fs::File) -> String {
    let lines = BufReader::new(patch).split(b'\n').map_while(io::Result::ok);
    listed(lines.filter_map(|line| {
        let both = line.strip_prefix(b"diff --git ")?;
        Some(String::from_utf8_lossy(&both[..both.len() / 2]).replacen("a/", "", 1))
    }))
}

/// Applies `patch` to the files that it was made against. If some of those are not to be had, it must
/// apply to `parent`.
pub async fn changes(patch: &Path, history: History<'_>, parent: &ObjectId) -> Result<Vec<Change>> {
    let index = history.git_dir.join("patch-index");
    let call = |args: &[&str]| history.call(args.iter().copied()).env("GIT_INDEX_FILE", &index);
    if let Ok(originals) = fs::File::open(patch.with_file_name(ORIGINALS)) {
        call(&["unpack-objects", "-q"]).input_from(originals).output().await?;
    }
    call(&["read-tree", parent.as_str()]).output().await?;
    let to_the_originals = format!("--build-fake-ancestor={}", index.display());
    let _ = call(&["apply", &to_the_originals]).input_from(fs::File::open(patch)?).output().await;

    let before = ObjectId::parse(&call(&["write-tree"]).output().await?)?;
    call(&["apply", "--cached", "--whitespace=nowarn"])
        .input_from(fs::File::open(patch)?)
        .output()
        .await?;
    let after = ObjectId::parse(&call(&["write-tree"]).output().await?)?;
    history.changes(before.as_str(), after.as_str()).await
}
