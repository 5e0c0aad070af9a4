//! The owner's word on which names hold credentials, which overrules the node's own rating.

use std::collections::BTreeMap;

use crate::values::{self, Sensitivity};

/// Each name is matched exactly, in env files and among variables alike.
#[derive(Clone, Default)]
pub struct Rulings(pub BTreeMap<String, Sensitivity>);

impl Rulings {
    pub fn on(&self, name: &str) -> Option<Sensitivity> {
        self.0.get(name).copied()
    }

    /// Changes what the node `found` in a value of `name` to what the owner has ruled.
    pub fn apply(&self, name: &str, value: &str, found: &mut Vec<(String, Sensitivity)>) {
        match self.on(name) {
            Some(Sensitivity::Credential) => found.extend(values::in_credential(value)),
            Some(Sensitivity::Setting) => {
                found.iter_mut().for_each(|(_, rating)| *rating = Sensitivity::Setting);
            }
            None => {}
        }
    }
}
