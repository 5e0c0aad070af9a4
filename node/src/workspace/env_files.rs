//! Control 5: delivers a job's env files, and removes them before anything is committed.

use std::{fs, io::Write};

use anyhow::{Context, Result, anyhow, ensure};
use secrecy::ExposeSecret;

use super::{Checkout, tree};
use crate::{
    job::EnvFilesRef,
    lease::Lost,
    os,
    platform::{self, Claim, Platform},
    report::Redactor,
};

const MAX_FILE_BYTES: usize = 32 * 1024;
const MAX_TOTAL_BYTES: usize = 256 * 1024;

/// Proof that no env file is left where it was delivered.
pub struct EnvFilesRemoved(());

pub async fn deliver(
    platform: &Platform,
    claim: Claim,
    refs: &[EnvFilesRef],
    checkouts: &[Checkout],
    redactor: &Redactor,
) -> Result<()> {
    if refs.is_empty() {
        return Ok(());
    }
    let files = platform.env_files(claim, refs).await.map_err(|error| match error {
        platform::Error::Stale => anyhow!(Lost::Stale),
        platform::Error::Unresolved(_) => anyhow!(error).context("run-secrets-unresolved"),
        _ => anyhow!(error).context("run-secrets-unavailable"),
    })?;
    let sizes = || files.iter().map(|file| file.content.expose_secret().len());
    ensure!(
        sizes().all(|bytes| bytes <= MAX_FILE_BYTES) && sizes().sum::<usize>() <= MAX_TOTAL_BYTES,
        "run-secrets-unavailable: env files may have 32 KiB each and 256 KiB together"
    );
    files.iter().for_each(|file| redactor.learn_env_file(file.content.expose_secret()));

    for checkout in checkouts {
        let wanted = refs.iter().filter(|to| to.mount_dir == checkout.repository.mount_dir);
        for (to, path) in wanted.flat_map(|to| to.paths.iter().map(move |path| (to, &**path))) {
            let file = files
                .iter()
                .find(|file| file.repo_connection_id == to.repo_connection_id && file.path == path)
                .with_context(|| format!("run-secrets-unresolved: no content came for {path}"))?;
            write(checkout, path, file.content.expose_secret())
                .with_context(|| format!("run-secrets-unavailable: cannot write {path}"))?;
        }
    }
    Ok(())
}

fn write(checkout: &Checkout, relative: &str, content: &str) -> Result<()> {
    let path = tree::below(&checkout.root, relative)?;
    if let Ok(tracked) = path.symlink_metadata() {
        ensure!(tracked.is_file(), "the repository has a link or a directory there");
        fs::remove_file(&path)?;
    }
    fs::create_dir_all(path.parent().unwrap_or(&checkout.root))?;
    Ok(os::create_private_file(&path)?.write_all(content.as_bytes())?)
}

pub fn remove(checkouts: &[Checkout]) -> Result<EnvFilesRemoved> {
    for checkout in checkouts {
        for relative in &checkout.repository.env_files {
            // Behind a link, the name is no longer ours to delete. A moved copy is the scan's.
            if let Ok(path) = tree::below(&checkout.root, relative) {
                tree::remove(&path).with_context(|| format!("cannot remove {relative}"))?;
            }
        }
    }
    Ok(EnvFilesRemoved(()))
}
