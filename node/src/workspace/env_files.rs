//! `env-files`: delivers a job's env files, and removes them before anything is committed.

use std::{fs, io::Write, time::SystemTime};

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::{aside::Aside, checkout::Checkout, tree};
use crate::{job::EnvFilesRef, os, redact::Redactor};

pub const MAX_FILE_KIBIBYTES: u64 = 32;
const MAX_FILE_BYTES: usize = MAX_FILE_KIBIBYTES as usize * 1024;
const MAX_TOTAL_BYTES: usize = 256 * 1024;

/// The content for one of the paths of an [`EnvFilesRef`].
pub struct EnvFile {
    pub repo_connection_id: Uuid,
    pub path: String,
    pub content: SecretString,
}

/// Proof that no env file is left where it was delivered.
pub struct EnvFilesRemoved(Aside);

impl EnvFilesRemoved {
    /// Where they went.
    pub fn aside(&self) -> &Aside {
        &self.0
    }
}

/// Writes each file that the plan's `refs` name into its checkout. Only the plan decides where a
/// file goes: one of `files` that it does not name is masked, and not written.
pub fn deliver(
    files: &[EnvFile],
    refs: &[EnvFilesRef],
    checkouts: &[Checkout],
    redactor: &Redactor,
) -> Result<()> {
    check_sizes(files)?;
    for file in files {
        redactor.learn_env_file(file.content.expose_secret());
    }

    for checkout in checkouts {
        for wanted in refs.iter().filter(|wanted| wanted.mount_dir == checkout.repository.mount_dir)
        {
            for path in &wanted.paths {
                let file = find(files, wanted.repo_connection_id, path)?;
                write(checkout, path, file.content.expose_secret())
                    .with_context(|| format!("run-secrets-unavailable: cannot write {path}"))?;
            }
        }
    }
    Ok(())
}

/// The env files of `checkout` that were written to after `delivery`.
pub fn changed_since(checkout: &Checkout, delivery: SystemTime) -> Vec<&str> {
    let is_changed = |relative: &&str| {
        let found = tree::below(&checkout.root, relative)
            .ok()
            .and_then(|path| path.symlink_metadata().ok());
        found.and_then(|found| found.modified().ok()).is_some_and(|time| time > delivery)
    };
    checkout.repository.env_files.iter().map(|path| &**path).filter(is_changed).collect()
}

/// Moves whatever is now at the path of each env file `aside`.
pub fn remove(checkouts: &[Checkout], aside: &Aside) -> Result<EnvFilesRemoved> {
    for checkout in checkouts {
        for relative in &checkout.repository.env_files {
            // If the run put a link on the way, the path now names somebody else's file, which must
            // stay. If it moved the env file elsewhere in the checkout, the scan will find any
            // credential in it.
            if let Ok(path) = tree::below(&checkout.root, relative) {
                aside.take(&path).with_context(|| format!("cannot remove {relative}"))?;
            }
        }
    }
    Ok(EnvFilesRemoved(aside.clone()))
}

fn check_sizes(files: &[EnvFile]) -> Result<()> {
    let sizes: Vec<_> = files.iter().map(|file| file.content.expose_secret().len()).collect();
    ensure!(
        sizes.iter().all(|bytes| *bytes <= MAX_FILE_BYTES)
            && sizes.iter().sum::<usize>() <= MAX_TOTAL_BYTES,
        "run-secrets-unavailable: env files may have 32 KiB each and 256 KiB together"
    );
    Ok(())
}

fn find<'a>(files: &'a [EnvFile], connection: Uuid, path: &str) -> Result<&'a EnvFile> {
    files
        .iter()
        .find(|file| file.repo_connection_id == connection && file.path == path)
        .with_context(|| format!("run-secrets-unresolved: no content came for {path}"))
}

/// A file that the repository has at that path is replaced.
fn write(checkout: &Checkout, relative: &str, content: &str) -> Result<()> {
    let path = tree::below(&checkout.root, relative)?;
    if let Ok(tracked) = path.symlink_metadata() {
        ensure!(tracked.is_file(), "the repository has a link or a directory there");
        fs::remove_file(&path)?;
    }

    fs::create_dir_all(path.parent().unwrap_or(&checkout.root))?;
    Ok(os::create_private_file(&path)?.write_all(content.as_bytes())?)
}
