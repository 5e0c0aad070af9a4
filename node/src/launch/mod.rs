//! Starts a job's programs: the model's CLI, and the commands around it.

pub mod agents;
mod command;
mod credentials;
mod denial;
mod launcher;
mod log;
mod model;
mod program;
mod refresh;
mod stand_ins;
mod temp;
mod trust;

pub use agents::Outcome;
pub use command::Phase;
pub use credentials::{
    ensure_the_usual_provider, has_a_login, learn_credentials, withhold_credentials,
};
pub use denial::{Denial, Remedy, quoted};
pub use launcher::SCRATCH_PARTS;
pub use launcher::{Exposure, Launcher, Machine, Site};
pub use log::{log_of, masked_tail};
pub use model::{ModelStep, Tools, Watcher};
pub use program::OwnersProgram;
pub use stand_ins::{KEY_FILE, SEALED_CREDENTIALS};
