//! The reference fleet node: the fleet protocol, the order of a job, the agents and the commands.
//!
//! A name such as `lease-fence` in a comment is a control of `docs/trust-model.md`. The mechanisms
//! behind most controls are in four libraries, which know nothing of jobs: [`fleet_confine`],
//! [`fleet_gateway`], [`fleet_secrets`] and [`fleet_git`].
//!
//! Each module uses only those on the rows below its own.
//!
//! | Module | Its one job |
//! |---|---|
//! | `cli` | Reads the flags, and puts the parts together |
//! | `lease`, `local` | Two front ends: a fleet's jobs, and those of an owner at a terminal |
//! | `platform` | The platform's routes, as calls |
//! | `run` | The order of a job. It knows a front end only as two traits |
//! | `launch` | Starts a job's commands and its model's CLI |
//! | `report`, `owner` | The result of a job; the owner's environment and logins |
//! | [`job`], `config` | A job's plan; the node's settings |
//! | `files` | Reads a text file that a person saved |

mod cli;
mod config;
mod files;
pub mod job;
mod launch;
mod lease;
mod local;
mod owner;
mod platform;
mod report;
mod run;

pub use cli::main;
// These parse untrusted input, and are public so that the fuzz targets can call them.
pub use {launch::Outcome, owner::OwnerEnv, run::question::parse as parse_question};
