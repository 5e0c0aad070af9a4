//! The suite against its specification, and as a program.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod program;
mod released;
mod runners;
mod schemas;
mod specification;
