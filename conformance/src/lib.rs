//! The conformance suite for runners and fleet nodes.
//!
//! The [`suite`] is the canary's catalogue and the [`protocol`] cases, each tied to the requirements
//! of the [`spec`]. A node's [`standing`] follows from its verdicts; a baseline lets it pass CI
//! on the way there.

pub mod badge;
pub mod cli;
mod init;
pub mod protocol;
pub mod spec;
pub mod standing;
pub mod suite;
