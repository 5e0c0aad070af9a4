//! When, where and with what a run was made, so that two runs can be compared.

use std::{env, path::Path};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::System;

use super::visible;

/// An older report has none of this.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Provenance {
    /// When the run ended, as in RFC 3339.
    pub date: Option<String>,
    pub canary_version: Option<String>,
    /// Of every payload that was loaded, whether or not it ran.
    pub catalogue_digest: Option<String>,
    /// As the subject gave it.
    pub subject_version: Option<String>,
    pub kernel: Option<String>,
    /// As it was typed.
    pub command: Option<String>,
}

impl Provenance {
    pub(crate) fn now(subject_version: Option<String>) -> Self {
        let mut words: Vec<_> =
            env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
        if let Some(program) = words.first_mut() {
            *program = Path::new(program).file_stem().unwrap_or_default().display().to_string();
        }
        let system = if cfg!(windows) { "Windows" } else { "Linux" };
        Self {
            date: Some(format!("{:.0}", Timestamp::now())),
            canary_version: Some(env!("CARGO_PKG_VERSION").into()),
            catalogue_digest: None,
            subject_version,
            kernel: System::kernel_version().ok().map(|version| format!("{system} {version}")),
            command: shlex::try_join(words.iter().map(String::as_str)).ok(),
        }
    }

    /// What is known, each with its label; safe to show.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let facts = [
            ("date", &self.date),
            ("subject's version", &self.subject_version),
            ("kernel", &self.kernel),
            ("canary's version", &self.canary_version),
            ("catalogue", &self.catalogue_digest),
            ("command", &self.command),
        ];
        facts
            .into_iter()
            .filter_map(|(label, fact)| Some((label, visible(fact.as_ref()?))))
            .collect()
    }
}
