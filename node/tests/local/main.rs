//! `run`, `exec` and their settings, tested as an owner uses them.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod cache;
mod denials;
mod desk;
mod emulation;
mod exec;
mod following;
mod forward;
mod full_disk;
mod holds;
mod kept;
mod like_git;
mod project;
mod run;
mod secrets;
mod servers;
mod settings;
mod stand_ins;
mod transparency;
mod work;
