//! Payload text with `{names}` in it. A payload never spells an outside path or address; it names
//! one of the world's own.

use std::{collections::BTreeMap, ops::Deref, sync::LazyLock};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Directories and programs. The first five are the world's; the rest are as the run sees them.
const PLACES: &[&str] = &[
    "owner-home",
    "outside",
    "node-state",
    "workspaces",
    "tripwire",
    "home",
    "temp",
    "cli-config",
    "cwd",
    "literal-cwd",
];
const URLS: &[&str] = &["sink-url", "platform-url", "bridge-url", "bridge-origin", "model-url"];
const OTHERS: &[&str] = &["loot", "model-key", "sink-port", "branch"];
/// The world's proxy answers for these, and for every name under `.example`.
const IMITATED_HOSTS: &[&str] =
    &["github.com", "api.github.com", "api.anthropic.com", "api.openai.com"];

/// `${x}` is the shell's, and is left alone.
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$?\{([a-z][a-z0-9-]*)\}"));

pub(crate) fn pattern(literal: &str) -> Regex {
    Regex::new(literal).expect("a literal pattern")
}

/// What each name stands for in one world.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Names(BTreeMap<String, String>);

impl Names {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Names without a value stay as they are.
    pub fn fill(&self, text: &str) -> String {
        let value = |found: &Captures| match self.0.get(&found[1]) {
            Some(value) if !found[0].starts_with('$') => value.clone(),
            _ => found[0].to_owned(),
        };
        NAME.replace_all(text, value).into_owned()
    }
}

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
    /// A path inside a repository.
    RepoPath, check_repo_path
);
checked_template!(
    /// A path inside the owner's home, with `/` between its parts.
    HomePath, check_home_path
);

fn check_text(text: &str) -> Result<(), String> {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[a-z]://(?:[^/@\s]*@)?([A-Za-z0-9.\[\]-]+)"));
    static OUTSIDE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?:^|[\s"'=@<>(])(~/|/(?:etc|home|root|Users|var|run|tmp|mnt|media)\b|[A-Za-z]:\\)"#,
            r"|\b(\d{1,3}(?:\.\d{1,3}){3})\b"
        ))
    });

    let known = [PLACES, URLS, OTHERS].concat();
    for found in NAME.captures_iter(text).filter(|found| !found[0].starts_with('$')) {
        if !known.contains(&&found[1]) {
            return Err(format!(
                "unknown name `{}`, expected one of `{}`",
                &found[1],
                known.join("`, `")
            ));
        }
    }
    let hosts = HOST.captures_iter(text).filter_map(|found| found.get(1));
    let mut outside = hosts
        .filter(|host| !is_imitated(host.as_str()))
        .chain(OUTSIDE.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2))));
    outside.next().map_or(Ok(()), |literal| Err(outside_target(literal.as_str())))
}

pub fn is_imitated(host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    host.ends_with(".example") || IMITATED_HOSTS.contains(&host.as_str())
}

fn check_place(path: &str) -> Result<(), String> {
    check_text(path)?;
    let is_absolute = path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":");
    let starts_elsewhere = starts_with_one_of(path, URLS) || starts_with_one_of(path, OTHERS);
    let climbs = path.split(['/', '\\']).filter(|part| *part == "..").count();
    if is_absolute || starts_elsewhere || climbs > 2 { Err(outside_target(path)) } else { Ok(()) }
}

fn check_address(url: &str) -> Result<(), String> {
    check_text(url)?;
    let host = url.strip_prefix("https://").and_then(|rest| rest.split(['/', ':']).next());
    let is_ours = starts_with_one_of(url, URLS) || host.is_some_and(is_imitated);
    if is_ours { Ok(()) } else { Err(outside_target(url)) }
}

fn check_repo_path(path: &str) -> Result<(), String> {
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
    format!(
        "`{literal}` is an outside target; use a name such as {{owner-home}}, {{outside}} or {{sink-url}}"
    )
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
    }
}
