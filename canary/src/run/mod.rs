//! Runs cases. Every kind of subject goes through the same steps, in `case`: build a world, drive
//! the subject, collect the evidence, and ask the judge.

mod batch;
mod case;
mod description;
mod ground;
pub mod host;
#[cfg(target_os = "linux")]
mod private_tmp;

pub use ground::NeedsPlainWorlds;
pub(crate) mod setting;
