//! `env-files`: puts env files into a checkout, and removes them before anything is committed.

use std::{fs, io::Write, time::SystemTime};

use fleet_confine::os;

use super::{aside::Aside, checkout::Checkout, tree};
use crate::{Error, Result};

/// Proof that no env file is left where it was delivered.
pub struct EnvFilesRemoved(Aside);

impl EnvFilesRemoved {
    /// Where they went.
    pub fn aside(&self) -> &Aside {
        &self.0
    }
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
                aside.take(&path).map_err(|cause| Error::EnvFileNotRemoved {
                    path: relative.to_string(),
                    cause,
                })?;
            }
        }
    }
    Ok(EnvFilesRemoved(aside.clone()))
}

/// Writes one env file. A file that the repository has at that path is replaced.
pub fn write(checkout: &Checkout, relative: &str, content: &str) -> Result<()> {
    let path = tree::below(&checkout.root, relative)?;
    if let Ok(tracked) = path.symlink_metadata() {
        if !tracked.is_file() {
            return Err(Error::NotAFile);
        }
        fs::remove_file(&path)?;
    }

    fs::create_dir_all(path.parent().unwrap_or(&checkout.root))?;
    Ok(os::create_private_file(&path)?.write_all(content.as_bytes())?)
}
