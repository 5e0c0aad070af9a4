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

/// What `start`, `run` and `exec` all go by.
#[skip_serializing_none]
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    version: Option<u32>,
    #[serde(flatten)]
    pub allowed: Allowed,
    pub workspace_root: Option<PathBuf>,
    pub workspace_gc: Option<Retention>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// What the owner opens to every run. Each list is as the flag of its name takes it.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allowed {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_private_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forward: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_read: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reveal: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub credential: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_credential: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hold: Vec<String>,
}

impl Settings {
    /// The settings of a machine that has no config.
    pub fn none() -> Self {
        Self { version: Some(VERSION), ..Self::default() }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        // An error in a flattened field would not name its key.
        parse_json::<Allowed>(text)?;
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
        (self.allowed != Allowed::default()).then(|| Self { allowed: self.allowed, ..Self::none() })
    }
}
