//! What the owner has said about particular names. It overrules the rule.

use std::collections::{BTreeMap, BTreeSet};

use crate::rule::{self, Part};

/// How much harm a value does if it gets out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// Such as `NODE_ENV=production`: delivered as it is, masked in reports, free to appear in code.
    Setting,
    /// Replaced by a stand-in, masked in reports, and never pushed.
    Credential,
}

/// Each name is matched exactly, in env files and among variables alike.
#[derive(Clone, Default)]
pub struct Rulings {
    pub ratings: BTreeMap<String, Sensitivity>,
    /// The names whose credentials a gateway puts in at some host. Nothing else overrules this.
    pub bound: BTreeSet<String>,
    /// The names whose credentials are delivered as they are.
    pub revealed: BTreeSet<String>,
    pub reveals_all: bool,
}

impl Rulings {
    /// The credentials in the value of `name`, in order and apart.
    pub fn credentials_in(&self, name: &str, value: &str) -> Vec<Part> {
        if self.insists_on(name) {
            rule::parts_of_credential(value)
        } else if self.ratings.contains_key(name) {
            Vec::new()
        } else {
            rule::credentials_in(name, value)
        }
    }

    /// Whether the owner has said that `name` holds a credential.
    pub fn insists_on(&self, name: &str) -> bool {
        self.bound.contains(name) || self.ratings.get(name) == Some(&Sensitivity::Credential)
    }
}
