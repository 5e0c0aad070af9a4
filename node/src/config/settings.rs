//! The part of the config that needs no enrolment.
//!
//! [`Settings`] and [`Config`](super::Config) are two views of one file. Each keeps the other's
//! keys among those that it does not know, and so writes them back untouched.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Retention, Unknown, VERSION, check_version, parse_json, refuse_keys_in_the_wrong_case,
};

/// A file with any of these is an enrolled node's, and must be whole.
const ENROLMENT_KEYS: [&str; 3] = ["apiUrl", "nodeId", "secret"];

/// What `start`, `run` and `exec` all go by. Each list is as the flag of its name takes it.
#[skip_serializing_none]
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    version: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_private_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_read: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub credential: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_credential: Vec<String>,
    pub workspace_root: Option<PathBuf>,
    pub workspace_gc: Option<Retention>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Settings {
    /// The settings of a machine that has no config.
    pub fn none() -> Self {
        Self { version: Some(VERSION), ..Self::default() }
    }

    /// Empties the lists.
    pub fn clear_allowances(&mut self) {
        self.allow_host.clear();
        self.allow_private_host.clear();
        self.allow_read.clear();
        self.cache.clear();
        self.env.clear();
        self.credential.clear();
        self.not_credential.clear();
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let settings: Self = parse_json(text)?;
        check_version(settings.version)?;
        refuse_keys_in_the_wrong_case(settings.unknown.keys())?;
        Ok(settings)
    }

    pub(super) fn has_enrolment(&self) -> bool {
        ENROLMENT_KEYS.iter().any(|key| self.unknown.contains_key(*key))
    }

    /// Only the lists. `None` if they are all empty.
    pub(super) fn into_allowances(self) -> Option<Self> {
        let Self {
            allow_host,
            allow_private_host,
            allow_read,
            cache,
            env,
            credential,
            not_credential,
            ..
        } = self;
        let count = allow_host.len()
            + allow_private_host.len()
            + allow_read.len()
            + cache.len()
            + env.len()
            + credential.len()
            + not_credential.len();
        (count > 0).then(|| Self {
            allow_host,
            allow_private_host,
            allow_read,
            cache,
            env,
            credential,
            not_credential,
            ..Self::none()
        })
    }
}
