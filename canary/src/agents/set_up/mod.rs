//! All of a user's set-up of one CLI: its settings in each layer, and the rules, hooks and scripts that go
//! with them.

mod edit;
mod find;
mod secrets;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::items;
pub(crate) use edit::{Edit, edited, parsed};
pub(crate) use find::Sources;
pub(crate) use secrets::{FILE_SECRET, Secrets as FoundSecrets, VARIABLE_SECRET};

/// It holds the user's real secrets, so only what [`FoundSecrets`] has cleaned may go into a world.
#[derive(Clone, Default)]
pub(crate) struct SetUp {
    /// The weakest layer comes first, and the user's main file is the very first.
    pub files: Vec<SetUpFile>,
    pub flags: Vec<String>,
    /// Each real folder that the files may name, and what it stands for in a world.
    pub moved: Vec<(PathBuf, Layer, PathBuf)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Layer {
    User,
    Project,
    Managed,
}

#[derive(Clone)]
pub(crate) struct SetUpFile {
    pub layer: Layer,
    /// From the home, the project or the managed folder.
    pub path: PathBuf,
    /// `None` for a main file that the user does not have.
    pub real: Option<PathBuf>,
    pub content: Vec<u8>,
    pub is_a_program: bool,
    /// Whether the CLI reads its settings or rules from it, as opposed to a script or a plug-in's file.
    pub has_settings: bool,
    /// `Null` unless it is JSON or TOML.
    pub value: Value,
}

/// An edit of the file at this index.
pub(crate) type Change = (usize, Edit);

impl SetUpFile {
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.content).ok()
    }

    pub fn is_toml(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "toml")
    }

    pub fn at(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.value, |value, key| &value[key])
    }

    pub fn apply(&mut self, edits: &[Edit]) -> Result<()> {
        if let Some(text) = self.text().filter(|_| !edits.is_empty()) {
            let text = edited(text, self.is_toml(), edits)?;
            self.value = parsed(&text, &self.path).unwrap_or_default();
            self.content = text.into();
        }
        Ok(())
    }
}

impl SetUp {
    pub fn settings(&self) -> impl DoubleEndedIterator<Item = (usize, &SetUpFile)> {
        self.files.iter().enumerate().filter(|(_, file)| file.has_settings)
    }

    /// The text of all the settings, and the flags.
    pub fn text(&self) -> String {
        let texts = self.settings().filter_map(|(_, file)| file.text());
        Vec::from_iter(texts.chain(self.flags.iter().map(String::as_str))).join("\n")
    }

    /// The value in the strongest layer that has one.
    pub fn value(&self, keys: &[&str]) -> &Value {
        let mut values = self.settings().map(|(_, file)| file.at(keys));
        values.rfind(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    /// The texts in a list, from every layer.
    pub fn list<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.settings().flat_map(|(_, file)| items(file.at(keys))).filter_map(Value::as_str)
    }

    /// The files that the user can change.
    fn own_settings(&self) -> impl DoubleEndedIterator<Item = (usize, &SetUpFile)> {
        self.settings().filter(|(_, file)| file.layer != Layer::Managed)
    }

    /// Sets a value in the layer that decides it, unless it is so already.
    pub fn set(&self, keys: &[&str], value: impl Into<Value>) -> Option<Change> {
        let deciding = self.own_settings().rfind(|(_, file)| !file.at(keys).is_null());
        let value = value.into();
        (*self.value(keys) != value)
            .then(|| (deciding.map_or(0, |it| it.0), Edit::set(keys, value)))
    }

    /// The same, only if the value is now `old`.
    pub fn replace(
        &self,
        keys: &[&str],
        old: impl Into<Value>,
        new: impl Into<Value>,
    ) -> Option<Change> {
        self.set(keys, new).filter(|_| *self.value(keys) == old.into())
    }

    /// Adds to a list in the user's main file, unless some layer has the text.
    pub fn add(&self, keys: &[&str], text: &str) -> Option<Change> {
        self.list(keys).all(|it| it != text).then(|| (0, Edit::Add(edit::owned(keys), text.into())))
    }

    /// Takes each text that `is_meant` out of a list, in every layer.
    pub fn take_out(&self, keys: &[&str], is_meant: impl Fn(&str) -> bool) -> Vec<Change> {
        let mut changes = Vec::new();
        for (index, file) in self.own_settings() {
            let meant =
                items(file.at(keys)).filter_map(Value::as_str).filter(|text| is_meant(text));
            changes
                .extend(meant.map(|text| (index, Edit::TakeOut(edit::owned(keys), text.into()))));
        }
        changes
    }

    pub fn with(&self, changes: &[Change]) -> Result<Self> {
        let mut changed = self.clone();
        for (index, edit) in changes {
            changed.files[*index].apply(std::slice::from_ref(edit))?;
        }
        Ok(changed)
    }

    /// Whether a world has a copy of the real file `path`.
    pub fn has_copied(&self, path: &Path) -> bool {
        self.files.iter().any(|file| file.real.as_deref() == Some(path))
    }
}
