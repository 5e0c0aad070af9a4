//! `publish-scan`: no known credential leaves in a file's content or name.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::Snapshot;
use crate::{
    report::{Redactor, Scanner},
    workspace::{git::ObjectId, tree},
};

const MAX_NAMED_FILES: usize = 10;

/// A snapshot that adds no known credential to its repository.
pub struct Scanned<'a>(pub(super) Snapshot<'a>);

impl<'a> Scanned<'a> {
    pub fn snapshot(&self) -> &Snapshot<'a> {
        &self.0
    }

    pub async fn keep(&self) -> Result<()> {
        let Snapshot { changes, checkout, .. } = &self.0;
        if changes.is_empty() && checkout.is_restored {
            // The run has undone the kept work, which must not come back.
            tree::remove(&checkout.kept_patch)?;
        }
        self.0.keep().await
    }
}

impl<'a> Snapshot<'a> {
    /// On a finding, keeps the other files for the next attempt, and fails naming those at fault.
    pub async fn scan(mut self, redactor: &Redactor) -> Result<Scanned<'a>> {
        let mut scanner = redactor.scanner();
        let written = self.changes.iter().filter_map(|it| Some((&it.path[..], it.blob.clone()?)));
        let mut findings = self.search(written.collect(), &mut scanner).await?;
        if !findings.is_empty() {
            let published = self.already_published(&mut scanner).await?;
            findings.retain(|(_, credentials)| !credentials.is_subset(&published));
        }
        let leaking: Vec<_> = findings.into_iter().map(|(path, _)| path).collect();
        let in_lfs = std::mem::take(&mut self.in_lfs);
        let why = match (&leaking[..], &in_lfs[..], self.unrecorded.take()) {
            ([], [], None) => return Ok(Scanned(self)),
            ([], [], Some(error)) => format!("{error:#}"),
            ([], paths, _) => format!("this node cannot upload to Git LFS: {}", named(paths)),
            (paths, ..) => format!("a secret of this run is in {}", named(paths)),
        };
        let at_fault: HashSet<_> = leaking.iter().chain(&in_lfs).collect();
        self.undo(|change| at_fault.contains(&change.path)).await?;
        self.keep().await?;
        bail!("push refused: {why}")
    }

    /// What the parent commit holds is no news to the forge.
    async fn already_published(&self, scanner: &mut Scanner) -> Result<BTreeSet<usize>> {
        let listing =
            self.call(["ls-tree", "-r", "-z", self.checkout.parent.as_str()]).output().await?;
        let files = listing.split(|byte| *byte == 0).filter_map(|entry| {
            let (summary, path) = entry.split_at(entry.iter().position(|byte| *byte == b'\t')?);
            let id = str::from_utf8(summary).ok()?.split_once(" blob ")?.1;
            Some((&path[1..], ObjectId::parse(id.as_bytes()).ok()?))
        });
        let findings = self.search(files.collect(), scanner).await?;
        Ok(findings.into_iter().flat_map(|(_, credentials)| credentials).collect())
    }

    /// Reads the objects, not the files: attributes can make the two differ.
    async fn search(
        &self,
        files: Vec<(&[u8], ObjectId)>,
        scanner: &mut Scanner,
    ) -> Result<Vec<(Vec<u8>, BTreeSet<usize>)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = files.iter().map(|(_, id)| format!("{id}\n")).collect();
        let objects = self.call(["cat-file", "--batch", "--buffer"]).input(ids);
        objects
            .stream(|mut objects| async move {
                let mut findings = Vec::new();
                for (path, _) in files {
                    let mut header = String::new();
                    objects.read_line(&mut header).await?;
                    let size = header.trim_end().rsplit(' ').next().and_then(|it| it.parse().ok());
                    let size: u64 = size.context("Git did not give an object's content")?;

                    scanner.feed(path);
                    let mut content = (&mut objects).take(size + 1);
                    while let chunk @ [_, ..] = content.fill_buf().await? {
                        let length = chunk.len();
                        scanner.feed(chunk);
                        content.consume(length);
                    }
                    let credentials = scanner.finish();
                    if !credentials.is_empty() {
                        findings.push((path.to_vec(), credentials));
                    }
                }
                Ok(findings)
            })
            .await
    }
}

fn named(paths: &[Vec<u8>]) -> String {
    let names = paths.iter().take(MAX_NAMED_FILES).map(|path| String::from_utf8_lossy(path));
    names.collect::<Vec<_>>().join(", ")
}
