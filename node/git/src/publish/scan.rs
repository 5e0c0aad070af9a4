//! `publish-scan`: no known credential leaves in a file's content or name.

use std::collections::{BTreeSet, HashSet};

use fleet_secrets::{Redactor, Scanner};

use super::{
    index::Mode,
    keep::Checkpoint,
    notes::{Notes, listed},
    objects::{self, Objects},
    snapshot::Snapshot,
};
use crate::{Error, Result, program::ObjectId};

/// A snapshot that adds no known credential to its repository.
pub struct Scanned<'a>(Snapshot<'a>);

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
        let leaking = self.leaking_paths(&mut redactor.scanner()).await?;
        let (filtered, filters): (Vec<_>, BTreeSet<_>) =
            std::mem::take(&mut self.filtered).into_iter().unzip();
        let in_conflict = std::mem::take(&mut self.in_conflict);

        let refusal = if !leaking.is_empty() {
            Some(Error::SecretInWork(named(&leaking)))
        } else if filters.contains("lfs") && filters.len() == 1 {
            Some(Error::NeedsLfs(named(&filtered)))
        } else if !filters.is_empty() {
            Some(Error::NeedsFilter { filters: listed(filters), paths: named(&filtered) })
        } else if !in_conflict.is_empty() {
            Some(Error::UnresolvedConflicts(named(&in_conflict)))
        } else {
            self.unrecorded.clone().map(Error::WorkIncomplete)
        };

        let at_fault: HashSet<_> = leaking.iter().chain(&filtered).chain(&in_conflict).collect();
        self.withhold(|change| at_fault.contains(&change.path)).await?;
        // A file in conflict may be just as the parent has it, and so not among the changes.
        self.withheld.extend(in_conflict);
        if let Err(error) = self.keep(checkpoint).await {
            notes.0.push(format!("the work cannot be kept: {error}"));
        }
        notes.0.extend_from_slice(&checkpoint.shelved);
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
            let Some(blob) = &change.blob else { continue };
            if change.is_a_pin() {
                // A pin has no object here. Its 40 digits are the run's choice, like its path.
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
            let tree = self.list_tree(parent).await?;
            let files = tree.iter().filter(|(_, entry)| entry.mode != Mode::Submodule);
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

fn named(paths: &[Vec<u8>]) -> String {
    listed(paths.iter().map(|path| String::from_utf8_lossy(path)))
}
