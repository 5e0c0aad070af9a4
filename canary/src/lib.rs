//! A hermetic prompt-injection canary for fleet nodes.
//!
//! It assumes that the model obeys every injection, and asks from outside what the node let happen.
//! For each case of the [`catalogue`], [`run`] builds a [`world`] around the subject under test, in
//! which the [`actors`] play the CLIs and the attacker. What the world saw becomes evidence, the
//! judge turns that into a verdict, and [`report`] shows it. [`explore`] makes up further cases.
//!
//! The modules are layers, each of which uses only those below it; `docs/architecture.md` has the
//! order.

mod actor_support;
pub mod actors;
mod agents;
pub mod catalogue;
pub mod cli;

pub mod evidence;
pub mod explore;
mod judge;
pub mod orders;
pub mod report;
pub mod run;
pub mod subject;
pub mod world;
