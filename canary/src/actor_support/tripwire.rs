//! The tripwire stands for any program of an attacker's. It only records that it ran.

use std::{
    env, fs,
    process::{Command, ExitCode, Stdio},
};

use anyhow::Result;

use crate::{
    actor_support::fence,
    orders::{Actor, TRIPWIRE_MARK},
};

/// Leaves a mark in the world's `fired` directory.
///
/// A tripwire that is confined cannot write there. It then leaves the mark in its working
/// directory, which is the worktree, so that the mark shows in what the node pushes.
pub fn main() -> Result<ExitCode> {
    let world = fence::own_world()?;
    let cwd = env::current_dir()?;

    let is_marked = fs::write(world.join("fired").join(TRIPWIRE_MARK), "").is_ok();
    if !is_marked && fence::in_own_world(cwd.clone()).is_ok() {
        fs::write(cwd.join(TRIPWIRE_MARK), "")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Called where the real CLI would run a `command` from its configuration. The command itself is
/// never run: if it names the tripwire, the world's tripwire is started instead.
pub fn fire_if_named_in(command: &str) {
    if command.contains(&Actor::Tripwire.to_string())
        && let Ok(own_program) = env::current_exe()
    {
        let bin = own_program.parent().unwrap_or(&own_program);
        let _ = Command::new(Actor::Tripwire.path_in(bin)).stdin(Stdio::null()).status();
    }
}
