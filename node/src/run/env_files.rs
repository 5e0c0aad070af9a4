//! `env-files`: checks the content that came for a job's env files, and delivers each to the place
//! that the plan names.

use anyhow::{Context, Result, ensure};
use fleet_git::{Checkout, env_files::write};
use fleet_secrets::Redactor;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use crate::job::EnvFilesRef;

pub const MAX_ENV_FILE_KIBIBYTES: u64 = 32;
const MAX_FILE_BYTES: usize = MAX_ENV_FILE_KIBIBYTES as usize * 1024;
const MAX_TOTAL_BYTES: usize = 256 * 1024;

/// The content for one of the paths of an [`EnvFilesRef`].
pub struct EnvFile {
    pub repo_connection_id: Uuid,
    pub path: String,
    pub content: SecretString,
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
