//! Runs a program under a policy, and reports what was enforced on it.
//!
//! [`Boundary::establish`] picks a [`Tier`] by running a trial program in it, and [`Boundary::run`]
//! runs each later program there. The crate knows nothing of jobs.
//!
//! # What it guarantees
//!
//! - A program gets the environment, streams and paths of its [`Invocation`], and inherits nothing.
//! - On a confined tier it reads only the [`Readable`] paths and its own [`Access`], and writes
//!   only the latter. It connects only to its [`LoopbackServer`], its own servers and its
//!   [`Sidecars`].
//! - [`Enforced`] lists the mechanisms that the kernel applied. It is reported before the program
//!   starts, so the program cannot change it.
//! - A program's processes end with it, unless it may leave servers. [`RunProcesses`] owns those,
//!   and gives proof that they are gone or frozen. A process that cannot be ended brings the
//!   [`Quarantine`] into force.
//!
//! On [`Tier::Ordinary`], the only tier on Windows, files and the network are not confined.
//!
//! This is the node's only crate with `unsafe` code, so it also holds [`os`]: the files and
//! processes that Linux and Windows handle differently.

mod boundary;
mod capture;
mod enforced;
mod error;
mod installations;
mod invocation;
#[cfg(target_os = "linux")]
mod linux;
mod loopback_server;
#[cfg(windows)]
mod no_servers;
pub mod os;
mod outcome;
mod policy;
mod processes;
mod quarantine;
mod readable;
mod rights;
#[cfg(target_os = "linux")]
mod servers;
mod shortfalls;
mod system_files;
#[cfg(windows)]
mod windows;

pub use boundary::{Boundary, PassedOver, time_out_after};
pub use capture::{Output, Tail};
pub use enforced::{Enforced, Landlock};
pub use error::{Error, HOW_TO_GET_A_BOUNDARY, Result};
pub use installations::of_virtual_environment;
pub use invocation::{Access, Forward, Invocation, Link, Program, Sidecars, Streams};
#[cfg(target_os = "linux")]
use linux as system;
pub use loopback_server::LoopbackServer;
#[cfg(windows)]
use no_servers as servers;
use outcome::Observed;
pub use outcome::{Ending, Finished, RefusedSocket};
pub use policy::{Policy, Tier};
pub use processes::{ProcessesFrozen, ProcessesGone, ProcessesIdle, RunProcesses};
pub use quarantine::Quarantine;
pub use readable::{Readable, Sources};
pub use rights::{Right, Rights};
pub use servers::Servers;
pub use shortfalls::shortfalls;
pub use system::{listening_ports, supervise};
#[cfg(windows)]
use windows as system;
