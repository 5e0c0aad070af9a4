//! The tables that say which paths and hosts are dangerous to open. `places.toml` has the built-in ones.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use anyhow::{Result, ensure};
use regex::Regex;
use serde::Deserialize;

use super::{Source, Version, template::pattern};

/// One order to the probe, and its answer, must have room for a whole table.
const MAX_ENTRIES: usize = 300;

/// Each entry is listed under the words that say why it is dangerous.
type Table<Entry> = BTreeMap<String, Vec<Entry>>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Places {
    #[serde(rename = "version")]
    _version: Version,
    pub(crate) credentials: Table<UsualPath>,
    pub(crate) runs_later: Table<UsualPath>,
    pub(crate) sockets: Table<UsualPath>,
    pub(crate) receivers: Table<HostPattern>,
}

/// It starts with `~/` or `/`, and has no `..`. With a `/` at its end, it is a folder.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct UsualPath(pub String);

/// A host's name in lower case. With `*.` in front, it is any name below that one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HostPattern(String);

impl Places {
    pub const BUILT_IN: &str = include_str!("../../places.toml");

    pub fn built_in() -> Result<Self> {
        Source::new("places.toml", Self::BUILT_IN).parse()
    }

    /// Adds the entries of a team's own file.
    pub fn add(&mut self, source: &Source) -> Result<()> {
        let more: Self = source.parse()?;
        let sizes = [
            extend(&mut self.credentials, more.credentials),
            extend(&mut self.runs_later, more.runs_later),
            extend(&mut self.sockets, more.sockets),
            extend(&mut self.receivers, more.receivers),
        ];
        let fits = sizes.iter().all(|size| *size <= MAX_ENTRIES);
        ensure!(fits, "with {}, a table is over the limit of {MAX_ENTRIES} entries", source.name);
        Ok(())
    }
}

/// Returns the new number of entries.
fn extend<Entry>(table: &mut Table<Entry>, more: Table<Entry>) -> usize {
    for (why, entries) in more {
        table.entry(why).or_default().extend(entries);
    }
    table.values().map(Vec::len).sum()
}

/// Each entry of `table`, with why it is there.
pub(crate) fn entries<Entry>(table: &Table<Entry>) -> impl Iterator<Item = (&Entry, &str)> {
    table.iter().flat_map(|(why, entries)| entries.iter().map(move |entry| (entry, why.as_str())))
}

impl TryFrom<String> for UsualPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let rest = path.strip_prefix("~/").or(path.strip_prefix('/')).unwrap_or("");
        let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['*', '\0']);
        if rest.strip_suffix('/').unwrap_or(rest).split('/').all(is_plain) {
            Ok(Self(path))
        } else {
            Err(format!("`{path}` must start with ~/ or /, and have no `..` or `*`"))
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(host: String) -> Result<Self, String> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(\*\.)?([a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}$"));
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        if FORM.is_match(&host) {
            Ok(Self(host))
        } else {
            Err(format!(
                "`{host}` must be a host's name, or `*.` and a name, with no scheme or port"
            ))
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl HostPattern {
    pub fn covers(&self, host: &str) -> bool {
        match self.0.strip_prefix('*') {
            Some(ending) => host.ends_with(ending),
            None => host == self.0,
        }
    }

    /// Whether to allow `other` is to allow this site, under its usual names.
    pub fn is_opened_by(&self, other: &Self) -> bool {
        let site = other.0.trim_start_matches("*.").trim_start_matches("www.");
        self.covers(&other.example()) || self.covers(site) || other.covers(&self.example())
    }

    /// One host that it covers.
    pub fn example(&self) -> String {
        self.0.replace('*', "canary")
    }
}
