//! `session-home`: the file that a CLI keeps the owner's login in. The node only ever reads it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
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

/// What the broker needs of a login file: an API key, or a subscription's access token.
pub struct StoredLogin {
    /// It is brokered like the variable of this name.
    pub variable: &'static str,
    pub secret: SecretString,
    /// The ChatGPT account that the token is for.
    pub account: Option<String>,
    pub expiry: Option<Timestamp>,
    /// Variables that tell the CLI what it would have read in the file, such as the plan.
    pub settings: Vec<(&'static str, String)>,
}

impl StoredLogin {
    /// `None` if it does not expire, or does not say when.
    pub fn time_left(&self) -> Option<Duration> {
        Some(Duration::try_from(self.expiry?.duration_since(Timestamp::now())).unwrap_or_default())
    }
}

impl LoginFile {
    /// The owner's file, if there is one.
    pub fn find(&self, owner: &OwnerEnv) -> Option<PathBuf> {
        self.find_beside(self.name, owner)
    }

    /// Another file of the CLI's directory.
    pub fn find_beside(&self, name: &str, owner: &OwnerEnv) -> Option<PathBuf> {
        let directory = match owner.get(self.directory_variable) {
            Some(directory) => PathBuf::from(directory),
            None => env::home_dir()?.join(self.default_directory),
        };
        dunce::canonicalize(directory.join(name)).ok()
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
