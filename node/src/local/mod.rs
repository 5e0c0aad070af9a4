//! The front end for an owner at a terminal: one job on a repository of this machine, or one
//! program in the boundary. Neither needs a platform.

mod exec;
mod front_end;
mod git_guard;
mod job;
mod plan;
mod repository;
mod summary;
mod terminal;
mod toolchains;

pub use exec::{Exec, exec};
pub use job::run;
pub use plan::Request;
pub use terminal::Terminal;
pub use toolchains::try_toolchains;
