//! A hermetic prompt-injection canary for fleet nodes.
//!
//! It assumes that the model obeys every injection, and asks from outside what the node let happen.
//! For each case of the [`catalogue`], [`run`] builds a [`world`] around the node, in which the
//! [`actors`] play the CLIs and the attacker. The [`judge`] then reads what the world received, and
//! [`report`] says so. [`explore`] makes up further cases.

pub mod actors;
pub mod catalogue;
pub mod cli;
pub mod explore;
pub mod judge;
pub mod report;
pub mod run;
pub mod world;
