//! `env-files`: checks the content that came for a job's env files, and delivers each to the place
//! that the plan names.

use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};
use fleet_git::{Checkout, env_files::write, listed};
use fleet_secrets::{DeliveredFile, Delivery, Redactor, Rulings};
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
    /// The owner's own file, if the content was read from this machine.
    pub source: Option<PathBuf>,
}

/// Refuses files that are too large, and has `redactor` learn the rest.
pub fn take_in(files: &[EnvFile], redactor: &Redactor) -> Result<()> {
    check_sizes(files)?;
    for file in files {
        redactor.learn_env_file(file.content.expose_secret());
    }
    Ok(())
}

/// Writes each file that the plan's `refs` name into its checkout, and returns a note for each that
/// lost a line. Only the plan decides where a file goes: one that it does not name is not written.
pub fn deliver(
    files: &[EnvFile],
    refs: &[EnvFilesRef],
    checkouts: &[Checkout],
    rulings: &Rulings,
    delivery: &mut Delivery,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for checkout in checkouts {
        for wanted in refs.iter().filter(|wanted| wanted.mount_dir == checkout.repository.mount_dir)
        {
            for path in &wanted.paths {
                let file = find(files, wanted.repo_connection_id, path)?;
                let DeliveredFile { content, unread_lines } =
                    delivery.env_file(file.content.expose_secret(), is_revealed(file, rulings));
                write(checkout, path, &content)
                    .with_context(|| format!("run-secrets-unavailable: cannot write {path}"))?;
                if !unread_lines.is_empty() {
                    notes.push(format!(
"left out of {path}, since they cannot be read as NAME=VALUE and may hold a secret: the \
                         lines {}; to deliver the file as it is: --reveal {path}",
listed(unread_lines.iter().map(usize::to_string))
));
                }
            }
        }
    }
    Ok(notes)
}

/// The owner may name a file by its place in the checkout, or as it was given to `--env-file`.
fn is_revealed(file: &EnvFile, rulings: &Rulings) -> bool {
    let is_the_source =
        |named: &String| file.source.is_some() && path::absolute(named).ok() == file.source;
    rulings.revealed.contains(&file.path) || rulings.revealed.iter().any(is_the_source)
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
