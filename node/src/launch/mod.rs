//! Starts a job's programs: the model's CLI, and the commands around it.

pub(crate) mod agents;
mod command;
mod credentials;
mod denial;
mod launcher;
mod log;
mod model;
mod program;
mod refresh;
mod temp;

/// A child's environment, which is built from nothing.
pub mod env {
    pub use crate::owner::{ChildEnv, HOME_PLACES, OwnerEnv};
}

pub use agents::Outcome;
pub(crate) use command::Phase;
pub(crate) use denial::{Denial, Remedy, quoted};
pub(crate) use launcher::SCRATCH_PARTS;
pub(crate) use launcher::{Exposure, Launcher, Machine, Site};
pub(crate) use log::{clean_tail, log_of};
pub(crate) use model::{ModelStep, Tools};
pub(crate) use program::OwnersProgram;
