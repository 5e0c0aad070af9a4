//! The replica: private user, mount and network namespaces that look like the user's machine, and hold
//! nothing of it.
//!
//! The world's folders cover the homes, the temp directories and `/run`, and the rest is read-only. The
//! canary stays outside. It reads those folders where they really lie, and serves sockets that were
//! made inside.

mod blueprint;
#[cfg(target_os = "linux")]
mod formed;
mod programs;

use std::sync::Arc;

use anyhow::Result;

use super::{Kit, Site, site::Additions};

pub use blueprint::Blueprint;
#[cfg(target_os = "linux")]
pub(super) use formed::Replica;
pub(crate) use programs::is_a_program;

/// What a bench builds its worlds on.
#[derive(Clone)]
pub enum Ground {
    /// A plain directory, and ports on the machine's loopback. The text says why it is no replica.
    Plain(String),
    Replica(Arc<Blueprint>),
}

impl Ground {
    /// A replica of this machine, once one has been formed as a trial.
    pub fn replica(kit: &Kit, may_show_named_paths: bool) -> Result<Self> {
        let blueprint =
            Blueprint { may_show_named_paths, ..Blueprint::of_this_machine(&kit.places) };
        let ground = Self::Replica(blueprint.into());
        Site::prepare(kit, &ground, Additions::default())?;
        Ok(ground)
    }

    pub fn blueprint(&self) -> Option<&Arc<Blueprint>> {
        match self {
            Self::Plain(_) => None,
            Self::Replica(blueprint) => Some(blueprint),
        }
    }
}
