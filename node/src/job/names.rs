//! Text and numbers from a job that reach a path, an argument or a commit. Each has a type that
//! only its rule can construct.

use std::{fmt, ops::Deref, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::os::is_windows_name;

/// Whether the text matches a regular expression, which is compiled on first use.
macro_rules! matches_pattern {
    ($text:expr, $pattern:literal) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a literal pattern"));
        PATTERN.is_match($text)
    }};
}

/// Defines a string type from its name, its rule in words, and the check of that rule. A refusal
/// states the rule and never quotes the text, which may hold a secret.
macro_rules! checked_text {
    ($name:ident, $rule:literal, |$text:ident| $check:expr) => {
        #[doc = concat!("Text that is ", $rule, ".")]
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let $text = text.as_str();
                if $check { Ok(Self(text)) } else { Err(concat!("must be ", $rule)) }
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(&self.0)
            }
        }
    };
}

checked_text!(Label, "1 to 256 characters on one line", |text| {
    !text.trim().is_empty() && text.chars().count() <= 256 && !text.contains(char::is_control)
});

checked_text!(Id, "1 to 128 letters, digits or `._:-`, starting with a letter or digit", |text| {
    matches_pattern!(text, "^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$")
});

checked_text!(RepositoryId, "a name such as `owner/repository`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,255}$")
        && !text.split(['/', ':']).any(is_dot_or_empty)
});

checked_text!(Branch, "a branch name of at most 240 characters that Git accepts", |text| {
    let is_option = text.starts_with('-');
    let names_another_ref = matches!(text, "@" | "HEAD") || text.starts_with("refs/");
    text.chars().count() <= 240 && !is_option && !names_another_ref && is_ref_name(text)
});

checked_text!(MountDir, "one portable directory name, other than `node_modules`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9_-])?$")
        && !text.eq_ignore_ascii_case("node_modules")
        && is_windows_name(text)
});

checked_text!(
    EnvPath,
    "a portable relative path of at most 200 characters outside `.git`",
    |text| text.len() <= 200 && text.split('/').all(is_part_of_env_path)
);

checked_text!(Subdirectory, "a relative path below the checkout", |text| {
    text.len() <= 1024
        && !text.starts_with(['/', '\\'])
        && !text.contains(|c: char| c == ':' || c.is_control())
        // Windows drops trailing spaces, so `.. ` climbs too.
        && !text.split(['/', '\\']).any(|part| part.trim_end() == "..")
});

checked_text!(ModelId, "a model id of at most 200 letters, digits or `._:/-`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,199}$")
});

checked_text!(ServerName, "1 to 64 letters, digits, `_` or `-`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9_-]{1,64}$")
});

checked_text!(VariableName, "the name of an environment variable", |text| {
    matches_pattern!(text, "^[A-Za-z_][A-Za-z0-9_]{0,127}$")
});

checked_text!(Instructions, "not blank and at most 160 KiB", |text| {
    !text.trim().is_empty() && text.len() <= 160 * 1024
});

checked_text!(Script, "not blank, without NUL and at most 64 KiB", |text| {
    !text.trim().is_empty() && text.len() <= 64 * 1024 && !text.contains('\0')
});

checked_text!(CommitMessage, "at most 1000 characters, without NUL or CR", |text| {
    text.chars().count() <= 1000 && !text.contains(['\0', '\r'])
});

/// The rules of `git check-ref-format`.
fn is_ref_name(text: &str) -> bool {
    let is_forbidden = |c: char| c.is_control() || " \\~^:?*[".contains(c);
    let is_bad_part =
        |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");

    !text.ends_with('.')
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(is_forbidden)
        && !text.split('/').any(is_bad_part)
}

/// `.` and `..` are refused too, since a name that ends in a dot is no Windows name.
fn is_part_of_env_path(part: &str) -> bool {
    matches_pattern!(part, "^[A-Za-z0-9._][A-Za-z0-9._-]*$")
        && is_windows_name(part)
        && ![".git", ".mounts"].iter().any(|name| part.eq_ignore_ascii_case(name))
}

/// Whether a part of a path names no entry of its own.
pub(super) fn is_dot_or_empty(part: &str) -> bool {
    matches!(part, "" | "." | "..")
}

/// A whole number from `MIN` to `MAX`, both included.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u64")]
pub struct Between<const MIN: u64, const MAX: u64>(u64);

impl<const MIN: u64, const MAX: u64> Between<MIN, MAX> {
    pub fn get(self) -> u64 {
        self.0
    }
}

impl<const MIN: u64, const MAX: u64> TryFrom<u64> for Between<MIN, MAX> {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        if (MIN..=MAX).contains(&number) {
            Ok(Self(number))
        } else {
            Err(format!("must be between {MIN} and {MAX}"))
        }
    }
}

/// A list of at most `MAX` entries. A null or missing list is an empty one.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Option<Vec<T>>")]
pub struct AtMost<const MAX: usize, T>(Vec<T>);

impl<const MAX: usize, T> AtMost<MAX, T> {
    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }
}

impl<const MAX: usize, T> TryFrom<Option<Vec<T>>> for AtMost<MAX, T> {
    type Error = String;

    fn try_from(items: Option<Vec<T>>) -> Result<Self, String> {
        let items = items.unwrap_or_default();
        if items.len() > MAX {
            return Err(format!("must have at most {MAX} entries"));
        }
        Ok(Self(items))
    }
}

impl<const MAX: usize, T> Deref for AtMost<MAX, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_branch_is_never_an_option_or_a_refspec(
        #[values("", "-f", "a:b", "a b", "a..b", "refs/x", "a/.b", "a.lock", "a/", "HEAD", "a\n")]
        name: &str,
    ) {
        assert!(Branch::try_from(name.to_owned()).is_err());
    }

    #[rstest]
    fn an_env_file_stays_in_the_checkout(
        #[values("../.env", "/etc/x", "a//b", ".GIT/config", ".git./x", "a\\b", "nul.env", "-a")]
        path: &str,
    ) {
        assert!(EnvPath::try_from(path.to_owned()).is_err());
    }

    #[test]
    fn everyday_names_pass() {
        assert!(Branch::try_from("task/ünï-$(x)".to_owned()).is_ok());
        assert!(EnvPath::try_from("apps/api/.env.local".to_owned()).is_ok());
        assert!(MountDir::try_from("console".to_owned()).is_ok());
    }
}
