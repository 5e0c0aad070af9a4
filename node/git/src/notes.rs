//! What the node left out of a commit, added to it, or could not carry, for the result to name.

use std::fmt::Display;

const MAX_NAMES: usize = 10;

/// Sentences about one checkout. The run chose the names in them.
#[derive(Default, serde::Deserialize, serde::Serialize)]
pub struct Notes(pub Vec<String>);

impl Notes {
    /// Adds `what: one, two`, unless there are no names.
    pub fn name(&mut self, what: &str, names: impl IntoIterator<Item = impl Display>) {
        let names = listed(names);
        if !names.is_empty() {
            self.0.push(format!("{what}: {names}"));
        }
    }

    /// The same for paths as Git writes them.
    pub fn name_paths(&mut self, what: &str, paths: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.name(what, paths.into_iter().map(as_text));
    }
}

pub(crate) fn listed_paths(paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    listed(paths.into_iter().map(as_text))
}

fn as_text(path: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(path.as_ref()).into_owned()
}

/// The first few names, and how many more there are.
pub fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(MAX_NAMES).map(|name| name.to_string()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
