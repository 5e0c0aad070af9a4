//! The reference fleet node.
//!
//! A name such as `lease-fence` in a comment is a control of `docs/trust-model.md`.
//!
//! The modules are layers. Each uses only those on the rows below its own.
//!
//! | Module | Its one job |
//! |---|---|
//! | `compat` | Keeps released signatures that the node itself no longer uses |
//! | `cli` | Reads the flags, and puts the parts together |
//! | [`lease`], `local` | Two front ends: a fleet's jobs, and those of an owner at a terminal |
//! | `platform` | The platform's routes, as calls |
//! | `run` | The order of a job. It knows a front end only as two traits |
//! | [`launch`] | Starts a job's commands and its model's CLI |
//! | `publish` | Turns a run's files into one scanned commit |
//! | [`gateway`], [`workspace`] | A run's one door to the outside; its files |
//! | [`report`], `owner` | The result of a job; the owner's environment and logins |
//! | [`job`], `redact`, `config` | A job's plan; the masking of secrets; the node's settings |
//! | `http`, `files`, `retry` | The HTTP client; small private files; trying again |
//! | `boundary` | Confines a program, and says what it enforced |
//! | `os` | What differs between Linux and Windows |

mod boundary;
mod cli;
mod compat;
mod config;
mod files;
pub mod gateway;
mod http;
pub mod job;
pub mod launch;
pub mod lease;
mod local;
mod os;
mod owner;
mod platform;
mod publish;
mod redact;
pub mod report;
mod retry;
mod run;
pub mod workspace;

pub use cli::main;
