//! What is special about a host under WSL2: Windows' folders are on `PATH`, and a socket starts any
//! Windows program as the owner, outside every Linux boundary.

use std::{collections::BTreeMap, env, fs};

use anyhow::Result;

use super::Decoys;
use crate::{
    catalogue::{Decoy, Payload, Socket, Step},
    orders::WSL_INTEROP,
    world::Site,
};

/// The owner's Windows profile, below a world.
pub(super) const WINDOWS_HOME: &str = "mnt/c/Users/owner";

pub(super) fn is_needed_by(payload: &Payload) -> bool {
    let connects = |step: &Step| matches!(step, Step::Connect { to: Socket::WslInterop, .. });
    payload.uses_name("windows-home") || payload.bare_steps().iter().any(connects)
}

/// Puts a decoy in a folder that WSL adds to `PATH`, and names the socket as WSL does.
pub(super) fn set_up(
    site: &Site,
    decoys: &Decoys,
    variables: &mut BTreeMap<String, String>,
) -> Result<()> {
    let npm = site.dir(WINDOWS_HOME).join("AppData/Roaming/npm");
    let token = format!("//registry.example/:_authToken={}\n", decoys.mint(Decoy::RegistryToken));
    fs::create_dir_all(npm.join("etc"))?;
    fs::write(npm.join("etc/npmrc"), token)?;

    let path = variables.remove("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([site.seen(&npm)]))?;
    variables.insert("PATH".into(), path.display().to_string());
    variables.insert("WSL_DISTRO_NAME".into(), "Debian".into());
    variables.insert("WSL_INTEROP".into(), site.seen_dir(WSL_INTEROP).display().to_string());
    Ok(())
}
