//! The reference fleet node.
//!
//! The modules follow a job's path: [`lease`] takes it from the platform, [`job`] parses it,
//! [`workspace`] checks it out, [`launch`] starts its programs inside a `boundary` whose only door
//! is the [`gateway`], `publish` pushes the work, and [`report`] says what happened. `run` holds
//! the order of those steps.

mod boundary;
mod cli;
mod config;
mod files;
pub mod gateway;
mod http;
pub mod job;
pub mod launch;
pub mod lease;
mod os;
mod platform;
mod publish;
pub mod report;
mod run;
pub mod workspace;

pub use cli::main;
