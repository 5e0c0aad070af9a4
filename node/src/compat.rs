//! Released signatures that the node itself does not use. Each is a thin wrapper.

use crate::owner::OwnerEnv;

impl OwnerEnv {
    /// The variables among the space-separated `names`, as the owner spells them.
    pub fn named(&self, names: &str) -> Vec<(String, String)> {
        self.among(&names.split_whitespace().collect::<Vec<_>>())
    }
}
