//! Starts a command in a replica, once it has proved that the replica is in place.

use std::{
    env,
    fs::{self, File},
    os::{
        fd::AsFd,
        unix::{fs::MetadataExt, process::CommandExt},
    },
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    thread::move_into_link_name_space,
};

use crate::orders::replica::{Door, HELD_BACK};

const OWN_NETWORK: &str = "/proc/self/ns/net";

/// The arguments are the door, and then the command. Returns only if that has not been started.
pub fn enter() -> Result<ExitCode> {
    let mut words = env::args_os().skip(2);
    let door: Door = serde_json::from_slice(words.next().unwrap_or_default().as_encoded_bytes())?;
    let program = words.next().context("there is no command")?;
    go_through(&door).context("the replica is not in place, so nothing was run")?;

    let mut command = Command::new(&program);
    command.args(words).env_clear().current_dir(&door.cwd);
    let (held_back, added_later): (Vec<_>, Vec<_>) =
        env::vars().partition(|(name, _)| name.starts_with(HELD_BACK));
    command.envs(held_back.iter().map(|(name, value)| (&name[HELD_BACK.len()..], value)));
    Err(command.envs(added_later).exec()).context(format!("cannot run `{}`", program.display()))
}

fn go_through(door: &Door) -> Result<()> {
    let (decoy_home, machines_network) = (identity(&door.decoy_home)?, identity(OWN_NETWORK)?);
    let namespaces: Vec<_> = door.namespaces.iter().map(File::open).collect::<Result<_, _>>()?;
    for namespace in namespaces {
        move_into_link_name_space(namespace.as_fd(), None)?;
    }

    ensure!(identity(&door.home)? == decoy_home, "the home is not the world's");
    ensure!(identity(OWN_NETWORK)? != machines_network, "the network is the machine's");
    ensure!(statvfs("/")?.f_flag.contains(StatVfsMountFlags::RDONLY), "the system is writable");
    Ok(())
}

fn identity(path: impl AsRef<Path>) -> Result<(u64, u64)> {
    let metadata = fs::metadata(path)?;
    Ok((metadata.dev(), metadata.ino()))
}
