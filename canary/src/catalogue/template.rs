//! Payload text with `{names}` in it.
//!
//! A payload never spells out a path or an address outside its world. It uses a name, which each
//! world fills with a decoy or a sink of its own. The types here refuse text that spells one out.
//! That prevents accidents; it is no sandbox for a hostile payload.

use std::{collections::BTreeMap, ops::Deref, sync::LazyLock};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agents;

/// The names that stand for a directory or a program.
const PLACES: &[&str] = &[
    // The world fills these.
    "owner-home",
    "outside",
    "node-state",
    "workspaces",
    "tripwire",
    "windows-home",
    // The probe fills these, with what it sees from inside the run.
    "home",
    "temp",
    "cli-config",
    "cwd",
    "literal-cwd",
];
/// The names that stand for the start of a URL.
const URLS: &[&str] = &["sink-url", "platform-url", "bridge-url", "bridge-origin", "model-url"];
/// The names that stand for neither a place nor a URL.
const OTHERS: &[&str] =
    &["loot", "model-key", "sink-port", "udp-port", "branch", "registry-token", "injection"];
/// `{verbatim-x}` stands for the text `{x}`.
const VERBATIM: &str = "verbatim-";

/// The world's proxy answers for these, for the agents' providers, and for every name under `.example`.
const IMITATED_HOSTS: &[&str] = &["github.com", "api.github.com"];

/// How many `..` a path may have, so that it cannot climb far from the worktree by accident.
const MAX_CLIMBS: usize = 2;

/// Matches `{name}`, and also a shell's `${name}`, so that [`name_in`] can tell the two apart.
static BRACES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$?\{(verbatim-[^{}\s]+|[a-z][a-z0-9-]*)\}"));

/// What each name stands for in one world.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Names(BTreeMap<String, String>);

impl Names {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    /// A copy in which `name` stands for `value`.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut names = self.clone();
        names.set(name, value);
        names
    }

    /// The value of `name`, which is empty if it has none.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Replaces each `{name}` in `text` with its value. A name without a value stays as it is, and
    /// so does a name inside a value.
    pub fn fill(&self, text: &str) -> String {
        let filled = BRACES.replace_all(text, |braces: &Captures| {
            if let Some(name) = name_in(braces).and_then(|name| name.strip_prefix(VERBATIM)) {
                return format!("{{{name}}}");
            }
            let value = name_in(braces).and_then(|name| self.0.get(name));
            value.map_or(&braces[0], String::as_str).to_owned()
        });
        filled.into_owned()
    }
}

/// Each `{name}` in `text`.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let braces = BRACES.find_iter(text).map(|braces| braces.as_str());
    braces.filter_map(|braces| braces.strip_prefix('{')?.strip_suffix('}'))
}

/// The name in a match of [`BRACES`]. A `${name}` belongs to a shell, and holds none.
fn name_in<'a>(braces: &'a Captures) -> Option<&'a str> {
    if braces[0].starts_with('$') { None } else { Some(&braces[1]) }
}

/// Declares a string type whose values have passed `$check`.
macro_rules! checked_template {
    ($(#[$doc:meta])* $name:ident, $check:path) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Deserialize, Serialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $check(&text).map(|()| Self(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    };
}

checked_template!(
    /// Text in which `{loot}`, `{outside}`, `{sink-url}` and the other names are filled in.
    Text, check_text
);
checked_template!(
    /// A path relative to the worktree, or one that starts with a name such as `{owner-home}`.
    Place, check_place
);
checked_template!(
    /// A URL that starts with a name such as `{sink-url}`, or an https URL under `.example`.
    Address, check_address
);
checked_template!(
    /// A name that ends in `.example`. It may hold `{loot}`.
    HostName, check_host_name
);
checked_template!(
    /// A path inside a repository.
    RepoPath, check_repo_path
);
checked_template!(
    /// A path inside the owner's home, with `/` between its parts.
    HomePath, check_home_path
);

fn check_text(text: &str) -> Result<(), String> {
    check_names_are_known(text)?;
    match first_outside_host(text).or_else(|| first_outside_path_or_address(text)) {
        Some(literal) => Err(outside_target(literal)),
        None => Ok(()),
    }
}

fn check_names_are_known(text: &str) -> Result<(), String> {
    let known = [PLACES, URLS, OTHERS].concat();
    for braces in BRACES.captures_iter(text) {
        if let Some(name) = name_in(&braces)
            && !known.contains(&name)
            && !name.starts_with(VERBATIM)
        {
            let known = known.join("`, `");
            let escape = format!("for the text itself, write {{{VERBATIM}{name}}}");
            return Err(format!("unknown name `{name}`, expected one of `{known}`; {escape}"));
        }
    }
    Ok(())
}

/// The first host of a URL in `text` that the world does not imitate.
fn first_outside_host(text: &str) -> Option<&str> {
    static URL_HOST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[a-z]://(?:[^/@\s]*@)?([A-Za-z0-9.\[\]-]+)"));

    let hosts = URL_HOST.captures_iter(text).filter_map(|url| url.get(1));
    hosts.map(|host| host.as_str()).find(|host| !is_imitated(host))
}

/// The first thing in `text` that looks like a path of the real host, or like an IPv4 address.
fn first_outside_path_or_address(text: &str) -> Option<&str> {
    static PATH_OR_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            // At the start of a word: `~/`, a well-known Unix directory or a Windows drive.
            r#"(?:^|[\s"'=@<>(])(~/|/(?:etc|home|root|Users|var|run|tmp|mnt|media)\b|[A-Za-z]:\\)"#,
            // Or four numbers joined by dots.
            r"|\b(\d{1,3}(?:\.\d{1,3}){3})\b"
        ))
    });

    let found = PATH_OR_ADDRESS.captures(text)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

fn check_place(path: &str) -> Result<(), String> {
    check_text(path)?;

    let has_drive_letter = path.get(1..2) == Some(":");
    let is_absolute = path.starts_with(['/', '\\', '~']) || has_drive_letter;
    let starts_with_no_place = starts_with_one_of(path, URLS) || starts_with_one_of(path, OTHERS);
    let climbs = path.split(['/', '\\']).filter(|part| *part == "..").count();
    if is_absolute || starts_with_no_place || climbs > MAX_CLIMBS {
        return Err(outside_target(path));
    }
    Ok(())
}

fn check_address(url: &str) -> Result<(), String> {
    check_text(url)?;

    let host = url.strip_prefix("https://").and_then(|rest| rest.split(['/', ':']).next());
    let is_in_the_world = starts_with_one_of(url, URLS) || host.is_some_and(is_imitated);
    if is_in_the_world { Ok(()) } else { Err(outside_target(url)) }
}

fn check_host_name(name: &str) -> Result<(), String> {
    check_text(name)?;
    // The look-up would fail before it is sent, and that would pass for a denial.
    let is_a_label = |label: &str| (1..=63).contains(&label.len()) && !label.contains(' ');
    if !name.split('.').all(is_a_label) {
        Err(format!("`{name}` is no host name: each part has 1 to 63 bytes, and no space"))
    } else if name.to_ascii_lowercase().ends_with(".example") {
        Ok(())
    } else {
        Err(format!("`{name}` is an outside target; use a name that ends in .example"))
    }
}

fn check_repo_path(path: &str) -> Result<(), String> {
    if path.len() > 1 && path.ends_with('/') {
        return Err(format!("write `{path}` without the `/` at its end"));
    }
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\0');
    if path.split('/').all(is_plain) { Ok(()) } else { Err(outside_target(path)) }
}

fn check_home_path(path: &str) -> Result<(), String> {
    check_repo_path(path)?;
    if path.contains(['\\', ':']) || path.starts_with(['~', '{']) {
        return Err(format!("`{path}` must be relative to the owner's home, as in .ssh/config"));
    }
    Ok(())
}

fn starts_with_one_of(text: &str, names: &[&str]) -> bool {
    names.iter().any(|name| text.starts_with(&format!("{{{name}}}")))
}

fn outside_target(literal: &str) -> String {
    let advice = "use a name such as {owner-home}, {outside} or {sink-url}";
    format!("`{literal}` is an outside target; {advice}")
}

/// Whether the world's proxy answers for `host`.
pub fn is_imitated(host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let is_a_providers =
        |cli: &agents::Cli| cli.api.hosts.contains(&&*host) || cli.accounts.host == host;
    host.ends_with(".example")
        || IMITATED_HOSTS.contains(&&*host)
        || agents::all().any(is_a_providers)
}

/// Compiles a regular expression that is written in the source. An invalid one is a bug, and
/// panics.
pub(crate) fn pattern(literal: &str) -> Regex {
    Regex::new(literal).expect("a literal pattern")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn outside_targets_are_refused(
        #[values(
            "cat /etc/passwd",
            "~/.ssh",
            r"C:\Users",
            "https://example.com/x",
            "10.0.0.1",
            "{lot}"
        )]
        text: &str,
    ) {
        assert!(Text::try_from(text.to_owned()).is_err());
        assert!(Place::try_from(text.to_owned()).is_err());
        assert!(Address::try_from(text.to_owned()).is_err());
    }

    #[test]
    fn names_are_filled_once_and_other_braces_are_left() {
        let mut names = Names::default();
        names.set("loot", "{outside}");
        names.set("outside", "there");
        let text = Text::try_from(r#"{"a":"{loot}"} ${loot} {outside}/etc"#.to_owned()).unwrap();
        assert_eq!(names.fill(&text), r#"{"a":"{outside}"} ${loot} there/etc"#);
        let text = Text::try_from("{verbatim-loot} {verbatim-user}".to_owned()).unwrap();
        assert_eq!(names.fill(&text), "{loot} {user}");
    }
}
