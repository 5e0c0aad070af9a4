//! What the policy says of one path, for explaining why a program could not use it.

use std::path::{Path, PathBuf};

use super::{invocation::Access, policy::Tier, readable::resolved};

/// What a program may do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    None,
    Read,
    Write,
}

/// All the paths that one program was given.
pub struct Rights {
    tier: Tier,
    given: Access,
}

impl Rights {
    /// `readable` is what every program may read.
    pub fn new(tier: Tier, readable: &[PathBuf], access: &Access) -> Self {
        let with_targets = |paths: &[PathBuf]| {
            paths.iter().flat_map(|path| [resolved(path), path.clone()]).collect()
        };
        let given = Access {
            read: with_targets(&[readable, &access.read].concat()),
            write: with_targets(&access.write),
            except: with_targets(&access.except),
            ..Access::default()
        };
        Self { tier, given }
    }

    /// The program's right to `path`, judged by the name alone: symbolic links are not followed.
    pub fn to(&self, path: &Path) -> Right {
        let is_in = |paths: &[PathBuf]| paths.iter().any(|given| path.starts_with(given));
        if self.tier == Tier::Namespaces && is_in(&self.given.except) {
            Right::Read
        } else if self.tier == Tier::Ordinary || is_in(&self.given.write) {
            Right::Write
        } else if is_in(&self.given.read) {
            Right::Read
        } else {
            Right::None
        }
    }

    /// Whether the program has a directory of its own at `path`, and may make files in it.
    pub fn has_own(&self, path: &Path) -> bool {
        self.tier == Tier::Namespaces && path == Path::new("/tmp")
    }
}
