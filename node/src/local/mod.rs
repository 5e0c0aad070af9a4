//! The front end for an owner at a terminal: one job on a repository of this machine, or one
//! program in the boundary. Neither needs a platform.

mod exec;
mod front_end;
mod git_guard;
mod git_settings;
mod job;
mod plan;
mod project;
mod repository;
mod summary;
mod terminal;
mod thread;
mod toolchains;

pub use exec::{Exec, Exit, exec};
pub use job::{Conclusion, run};
pub use plan::Request;
pub use terminal::Terminal;
pub use toolchains::try_toolchains;
