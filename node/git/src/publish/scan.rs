//! `publish-scan`: no known credential leaves in a file's content or name.

use std::collections::BTreeSet;

use fleet_secrets::{Redactor, Scanner};

use super::{
    keep::Checkpoint,
    objects::{self, Objects},
    snapshot::Snapshot,
};
use crate::{Error, Notes, Result, listed, notes::listed_paths, program::ObjectId};

/// A snapshot that adds no known credential to its repository.
pub struct Scanned<'a>(pub(super) Snapshot<'a>);

impl<'a> Scanned<'a> {
    pub fn snapshot(&self) -> &Snapshot<'a> {
        &self.0
    }
}

/// A file of a commit.
struct File<'a> {
    path: &'a [u8],
    blob: ObjectId,
}

/// A file that holds credentials, which are numbered as the scanner numbers them.
struct Finding {
    path: Vec<u8>,
    credentials: BTreeSet<usize>,
}

impl<'a> Snapshot<'a> {
    /// Passes the snapshot only if all of it can be pushed, and otherwise fails naming the files at
    /// fault. Either way the others are kept first, so that no crash or failed push loses them, and
    /// `checkpoint` then says which those are.
    pub async fn scan(
        mut self,
        redactor: &Redactor,
        checkpoint: &mut Checkpoint,
        notes: &mut Notes,
    ) -> Result<Scanned<'a>> {
        checkpoint.has_failed = true;
        let leaking = self.leaking_paths(&mut redactor.scanner()).await?;
        let (filtered, filters): (Vec<_>, BTreeSet<_>) =
            std::mem::take(&mut self.staged.filtered).into_iter().unzip();
        let in_conflict = std::mem::take(&mut self.staged.in_conflict);

        let refusal = if !leaking.is_empty() {
            Some(Error::SecretInWork(listed_paths(&leaking)))
        } else if filters.contains("lfs") && filters.len() == 1 {
            Some(Error::NeedsLfs(listed_paths(&filtered)))
        } else if !filters.is_empty() {
            Some(Error::NeedsFilter { filters: listed(filters), paths: listed_paths(&filtered) })
        } else if !in_conflict.is_empty() {
            Some(Error::UnresolvedConflicts(listed_paths(&in_conflict)))
        } else {
            self.staged
                .unfinished
                .clone()
                .or(self.staged.unrecorded.clone())
                .map(Error::WorkIncomplete)
        };

        self.withhold([leaking, filtered, in_conflict].concat());
        self.keep(checkpoint, notes).await;
        match refusal {
            Some(refusal) => Err(refusal),
            None => Ok(Scanned(self)),
        }
    }

    /// The changed files that hold a credential which the forge does not have yet.
    async fn leaking_paths(&self, scanner: &mut Scanner) -> Result<Vec<Vec<u8>>> {
        let mut written = Vec::new();
        let mut findings = Vec::new();
        for change in &self.changes {
            let Some(entry) = &change.new else { continue };
            let blob = &entry.id;
            if entry.is_a_pin() {
                // A pin has no object here. Its digits are the run's choice, like its path.
                scanner.feed(&[&change.path, blob.as_str().as_bytes()].concat());
                findings.push(Finding { path: change.path.clone(), credentials: scanner.finish() });
            } else {
                written.push(File { path: &change.path, blob: blob.clone() });
            }
        }

        findings.retain(|finding| !finding.credentials.is_empty());
        findings.extend(self.search(&written, scanner).await?);
        if !findings.is_empty() {
            let published = self.credentials_in_parents(scanner).await?;
            findings.retain(|finding| !finding.credentials.is_subset(&published));
        }
        Ok(findings.into_iter().map(|finding| finding.path).collect())
    }

    async fn credentials_in_parents(&self, scanner: &mut Scanner) -> Result<BTreeSet<usize>> {
        let mut credentials = BTreeSet::new();
        for parent in self.parents() {
            let tree = self.history().tree(parent).await?;
            let files = tree.iter().filter(|(_, entry)| !entry.is_a_pin());
            let files: Vec<_> =
                files.map(|(path, entry)| File { path, blob: entry.id.clone() }).collect();
            let findings = self.search(&files, scanner).await?;
            credentials.extend(findings.into_iter().flat_map(|finding| finding.credentials));
        }
        Ok(credentials)
    }

    /// Reads the objects that would be pushed, and not the files on disk: an attribute that the run
    /// set, such as an encoding, can make the two differ.
    async fn search(&self, files: &[File<'_>], scanner: &mut Scanner) -> Result<Vec<Finding>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let batch = objects::batch(self, files.iter().map(|file| &file.blob));
        batch.stream(|objects| search_objects(objects, files, scanner)).await
    }
}

/// `objects` is the output of `git cat-file --batch`, with one object for each of `files`.
async fn search_objects(
    mut objects: Objects,
    files: &[File<'_>],
    scanner: &mut Scanner,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for file in files {
        scanner.feed(file.path);
        objects::next(&mut objects, |chunk| scanner.feed(chunk)).await?;

        let credentials = scanner.finish();
        if !credentials.is_empty() {
            findings.push(Finding { path: file.path.to_vec(), credentials });
        }
    }
    Ok(findings)
}
