//! A short name for the run's temporary directory.
//!
//! Programs make their Unix sockets there, and a socket's path has at most 107 bytes. The
//! directory's real path, below the workspace root, takes most of those.

use std::path::{Path, PathBuf};

use fleet_confine::{Link, Tier, os};
use uuid::Uuid;

const RANDOM_DIGITS: usize = 10;

/// What `TMPDIR` is set to. It lasts until this is dropped.
pub enum TempName {
    /// A link that exists only in the run's own file system.
    Private(Link),
    /// A link in the host's `/tmp`. It gives no right: the boundary judges where it leads.
    Shared(PathBuf),
    /// The real path, where no link can be made.
    Real(PathBuf),
}

impl TempName {
    pub fn of(temp: &Path, tier: Tier) -> Self {
        if tier == Tier::Namespaces {
            return Self::Private(Link { path: "/fleet-tmp".into(), target: temp.to_owned() });
        }

        let random = Uuid::new_v4().simple().to_string();
        let link = PathBuf::from(format!("/tmp/fleet-{}", &random[..RANDOM_DIGITS]));
        if cfg!(unix) && os::link_dir(temp, &link).is_ok() {
            Self::Shared(link)
        } else {
            Self::Real(temp.to_owned())
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Private(Link { path, .. }) | Self::Shared(path) | Self::Real(path) => path,
        }
    }

    /// What the boundary must make for the name to lead anywhere.
    pub fn links(&self) -> Vec<Link> {
        if let Self::Private(link) = self { vec![link.clone()] } else { Vec::new() }
    }
}

impl Drop for TempName {
    fn drop(&mut self) {
        if let Self::Shared(link) = self {
            // A link that stays leads nowhere once the run's files are gone.
            let _ = os::remove_leaf(link);
        }
    }
}
