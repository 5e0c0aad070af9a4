//! `stand-ins`: the two ways in which the owner lets a run use a real credential.

use std::{fmt, str::FromStr};

use fleet_gateway::Endpoint;

use crate::job::names::VariableName;

const MAX_PATH_BYTES: usize = 1024;

/// One value of `--secret-host`. A refusal never quotes it, since a secret may have been typed there.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretHost {
    pub name: VariableName,
    pub host: Endpoint,
}

impl FromStr for SecretHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const RULE: &str = "must be NAME=HOST or NAME=HOST:PORT, with no scheme, path or wildcard";
        let (name, host) = text.split_once('=').ok_or(RULE)?;
        let name = name.trim().to_owned().try_into().map_err(|_| RULE)?;
        Ok(Self { name, host: host.trim().parse().map_err(|_| RULE)? })
    }
}

impl fmt::Display for SecretHost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.host)
    }
}

/// One value of `--reveal`.
#[derive(Clone, PartialEq, Eq)]
pub enum Reveal {
    All,
    /// A variable's name, or an env file's path. `env` could be either, and then means both.
    Named(String),
}

impl FromStr for Reveal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_PATH_BYTES || text.contains(['=', '*', '\n']) {
            return Err("must be a variable's name, an env file's path, or `all`".into());
        }
        let name = text.trim_start_matches("./").to_owned();
        Ok(if text.eq_ignore_ascii_case("all") { Self::All } else { Self::Named(name) })
    }
}

impl fmt::Display for Reveal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::All => "all",
            Self::Named(name) => name,
        })
    }
}
