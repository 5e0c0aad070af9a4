//! `session-home`: the file that a CLI keeps the owner's login in. The node only ever reads it.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fleet_secrets::Redactor;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::env::OwnerEnv;
use crate::files;

const MAX_KIBIBYTES: u64 = 64;
/// A field whose name ends in one of these, in any case, holds a secret.
const SECRET_FIELD_ENDINGS: &[&str] = &["token", "key", "secret"];

/// Where a CLI keeps the owner's login.
#[derive(Clone, Copy)]
pub struct LoginFile {
    /// The variable that names the CLI's directory.
    pub directory_variable: &'static str,
    /// The CLI's directory below the home, if that variable is not set.
    pub default_directory: &'static str,
    pub name: &'static str,
}

/// What a login file holds.
pub enum StoredLogin {
    /// It is brokered, like the variable of this name.
    ApiKey {
        variable: &'static str,
        key: SecretString,
    },
    Subscription(Subscription),
}

/// A login that cannot be brokered.
pub struct Subscription {
    /// The login file as a run may have it: with the access token, and no longer-lived secret.
    pub to_lend: SecretString,
    /// When the access token expires, if that is known.
    pub expiry: Option<Timestamp>,
}

impl LoginFile {
    /// The owner's file, if there is one.
    pub fn find(&self, owner: &OwnerEnv) -> Option<PathBuf> {
        let directory = match owner.get(self.directory_variable) {
            Some(directory) => PathBuf::from(directory),
            None => env::home_dir()?.join(self.default_directory),
        };
        dunce::canonicalize(directory.join(self.name)).ok()
    }

    /// Teaches `redactor` the tokens in the owner's file, if that can be read.
    pub fn teach(&self, owner: &OwnerEnv, redactor: &Redactor) {
        // The file has no type here, because its fields change between a CLI's releases.
        let mut unvisited =
            Vec::from_iter(self.find(owner).and_then(|path| read_login(&path).ok()));
        while let Some(value) = unvisited.pop() {
            let Value::Object(fields) = value else { continue };
            for (name, value) in fields {
                let name = name.to_lowercase();
                match value {
                    Value::String(text)
                        if SECRET_FIELD_ENDINGS.iter().any(|end| name.ends_with(end)) =>
                    {
                        redactor.learn(&text);
                    }
                    inner => unvisited.push(inner),
                }
            }
        }
    }
}

pub fn read_login<T: DeserializeOwned>(path: &Path) -> Result<T> {
    // An unconfined run could have put a pipe there, which would never end.
    ensure!(fs::metadata(path)?.is_file(), "the CLI's login is not a file");
    let text = files::read_text(path, MAX_KIBIBYTES).context("cannot read the CLI's login")?;
    // The parser's own error is dropped, because it could quote a token.
    serde_json::from_str(&text).ok().context("the CLI's login file is damaged; log in again")
}
