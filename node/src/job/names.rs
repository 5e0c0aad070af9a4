//! Text and numbers from a job that reach a path, an argument or a commit. Each has a type that
//! only its rule can construct.

use std::ops::Deref;

use fleet_git::{checked_text, matches_pattern};
use serde::Deserialize;

checked_text!(Label, "1 to 256 characters on one line", |text| {
    !text.trim().is_empty() && text.chars().count() <= 256 && !text.contains(char::is_control)
});

checked_text!(Id, "1 to 128 letters, digits or `._:-`, starting with a letter or digit", |text| {
    matches_pattern!(text, "^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$")
});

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
    pub fn none() -> Self {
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
