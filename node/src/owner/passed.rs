//! `env-scrub`: the variables that the owner passes to every run, with `--env`.

use std::{collections::BTreeMap, path::Path, str::FromStr};

use anyhow::{Context, Result};
use fleet_secrets::{Rulings, rule::mentions_a_secret};

use super::env::{HOME_PLACES, OwnerEnv};
use crate::job::names::VariableName;

const MAX_VALUE_BYTES: usize = 32 * 1024;

/// The node gives these a value of its own, as it does the [`HOME_PLACES`].
const SET_BY_THE_NODE: &[&str] = &[
    "PATH",
    "TEMP",
    "TMP",
    "TMPDIR",
    "HOMEDRIVE",
    "HOMEPATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];
/// The node's and the platform's own settings.
const NODES_OWN_PREFIXES: &[&str] = &["FLEET_", "EVER_WORKS_"];

/// `NAME=VALUE`, or `NAME` for the value that the node's own environment has.
#[derive(Clone, PartialEq, Eq)]
pub struct Assignment {
    pub name: VariableName,
    pub value: Option<String>,
}

impl FromStr for Assignment {
    type Err = String;

    /// A refusal never quotes the value.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) =
            text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let name =
            VariableName::try_from(name.to_owned()).map_err(|_| "must be NAME or NAME=VALUE")?;

        let capitals = name.to_ascii_uppercase();
        if SET_BY_THE_NODE.contains(&&*capitals)
            || HOME_PLACES.iter().any(|(place, _)| *place == capitals)
        {
            return Err(format!("the node sets {name} itself"));
        }
        if NODES_OWN_PREFIXES.iter().any(|prefix| capitals.starts_with(prefix)) {
            return Err(format!("{name} is the node's own, and no run may have it"));
        }
        if value.is_some_and(|value| value.len() > MAX_VALUE_BYTES || value.contains('\0')) {
            return Err(format!("the value of {name} must be at most 32 KiB, without NUL"));
        }
        Ok(Self { name, value: value.map(String::from) })
    }
}

impl Assignment {
    /// The text that it was parsed from, secret and all.
    pub fn exposed(&self) -> String {
        self.value.as_ref().map_or(self.name.to_string(), |value| format!("{}={value}", self.name))
    }

    /// Like [`exposed`](Self::exposed), but leaves out a value that seems to be a secret.
    pub fn shown(&self, rulings: &Rulings) -> String {
        match &self.value {
            Some(value) if seems_secret(&self.name, value, rulings) => {
                format!("{}=[redacted]", self.name)
            }
            _ => self.exposed(),
        }
    }
}

/// The owner's assignments, with their values.
#[derive(Default)]
pub struct Passed {
    /// Such as a mirror's address. Every program gets these, and they are not masked.
    pub settings: BTreeMap<String, String>,
    /// These are treated as grants: masked, scanned for, and kept from a repository's commands.
    pub secrets: BTreeMap<String, String>,
    /// The owner's rulings on which names hold secrets. They apply to a job's env files and grants
    /// too.
    pub rulings: Rulings,
}

impl Passed {
    /// Of two assignments to one name, the later counts.
    pub fn resolve(assignments: &[Assignment], rulings: Rulings, owner: &OwnerEnv) -> Result<Self> {
        let latest: BTreeMap<_, _> =
            assignments.iter().map(|Assignment { name, value }| (&**name, value)).collect();

        let mut passed = Self { rulings, ..Self::default() };
        for (name, value) in latest {
            let value = value.as_deref().or_else(|| owner.exactly(name));
            let value = value
                .with_context(|| format!("{name} is not set, but --env or the config passes it"))?;
            let kind = if seems_secret(name, value, &passed.rulings) {
                &mut passed.secrets
            } else {
                &mut passed.settings
            };
            kind.insert(name.to_owned(), value.to_owned());
        }
        Ok(passed)
    }

    /// An owner at a terminal who names a variable's host means to pass that variable too.
    pub fn add_the_bound(&mut self, owner: &OwnerEnv) {
        for name in self.rulings.bound.iter().filter(|name| name.parse::<Assignment>().is_ok()) {
            if let Some(value) = owner.exactly(name) {
                self.secrets.entry(name.clone()).or_insert_with(|| value.to_owned());
            }
        }
    }
}

fn seems_secret(name: &str, value: &str, rulings: &Rulings) -> bool {
    // A place on this machine is plainly a path, however random its name.
    let folder = Path::new(value).parent().filter(|it| it.is_absolute() && it.parent().is_some());
    let is_a_place = folder.is_some_and(Path::is_dir) && !mentions_a_secret(name);
    rulings.insists_on(name) || !(is_a_place || rulings.credentials_in(name, value).is_empty())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("MIRROR=https://registry.example/simple", false)]
    #[case("EMPTY=", false)]
    #[case("FLAGS=-Dx=y", false)]
    #[case("KEYCLOAK_URL=http://localhost:8080/auth", false)]
    #[case("NPM_TOKEN=plainword", true)]
    #[case("DB_PASS=Summer-2026!", true)]
    #[case("MIRROR=https://me:hunter2hunter2@registry.example/", true)]
    #[case("OPAQUE=x9Fq2LmZ7pTt4Kd8", true)]
    fn a_secret_is_told_from_a_setting(#[case] text: &str, #[case] is_secret: bool) {
        let assignment: Assignment = text.parse().unwrap();
        assert_eq!(assignment.shown(&Rulings::default()) != text, is_secret);

        let passed =
            Passed::resolve(&[assignment], Rulings::default(), &OwnerEnv::from_iter([])).unwrap();
        assert_eq!(
            (passed.secrets.len(), passed.settings.len()),
            (is_secret.into(), (!is_secret).into())
        );
    }

    #[rstest]
    #[case("home=/", "the node sets home itself")]
    #[case("https_proxy", "the node sets https_proxy itself")]
    #[case("EVER_WORKS_NODE_CONFIG", "the node's own")]
    #[case("=x", "must be NAME or NAME=VALUE")]
    #[case("A B=x", "must be NAME or NAME=VALUE")]
    fn a_refusal_names_its_cause(#[case] text: &str, #[case] cause: &str) {
        assert!(text.parse::<Assignment>().err().unwrap().contains(cause));
    }
}
