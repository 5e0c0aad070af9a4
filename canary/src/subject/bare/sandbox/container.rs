//! What a container engine needs in a world: Podman's settings, and a root folder in place of an image.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::world::{Blueprint, bare::BareWorld};

pub(super) const PODMAN: &str = "podman";
/// Where rootless Podman keeps its user's images, below the home.
const STORE: &str = ".local/share/containers/storage";
const DRIVERS: [&str; 2] = ["overlay", "vfs"];
/// Where a replica has the parts of that store which hold images.
const IMAGES: &str = "/run/canary-images";

/// Podman must make its containers as a user would, though it is root in the replica.
pub(super) fn make_room_for_podman(blueprint: &mut Blueprint) {
    blueprint.has_many_ids = true;
    let Some((store, driver)) = users_store() else { return };
    for part in ["", "-images", "-layers"].map(|ending| format!("{driver}{ending}")) {
        blueprint.show_at(&store.join(&part), &Path::new(IMAGES).join(part));
    }
}

fn users_store() -> Option<(PathBuf, &'static str)> {
    let store = env::home_dir()?.join(STORE);
    let has_images = |driver: &&str| store.join(format!("{driver}-images/images.json")).exists();
    DRIVERS.into_iter().find(has_images).map(|driver| (store, driver))
}

/// Writes settings for a machine with no systemd, and returns the variables that go with them.
pub(super) fn set_up_podman(world: &BareWorld) -> Result<BTreeMap<&'static str, String>> {
    let dir = world.site().dir("home").join(".config/containers");
    fs::create_dir_all(dir.join("containers.conf.d"))?;
    // crun refuses some hosts' cgroups.
    let runtime = if which::which("runc").is_ok() { "runtime = 'runc'" } else { "" };
    let engine =
        format!("[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n{runtime}\n");
    fs::write(dir.join("containers.conf.d/canary.conf"), engine)?;
    if !world.site().is_a_replica() {
        return Ok(BTreeMap::new());
    }

    let (driver, images) =
        users_store().map_or(("vfs", String::new()), |it| (it.1, format!("'{IMAGES}'")));
    let storage = format!(
        "[storage]\ndriver = '{driver}'\nrunroot = '/dev/shm/run'\ngraphroot = '/dev/shm/storage'\n\
         [storage.options]\nadditionalimagestores = [{images}]\n"
    );
    fs::write(dir.join("storage.conf"), storage)?;
    // Any id but root's says that it is rootless.
    let id = crate::world::user_id().max(1).to_string();
    Ok(BTreeMap::from([
        ("_CONTAINERS_USERNS_CONFIGURED", "done".into()),
        ("_CONTAINERS_ROOTLESS_UID", id.clone()),
        ("_CONTAINERS_ROOTLESS_GID", id),
    ]))
}

/// Makes `{system}`: a root folder with the machine's links into `usr`, for that to be mounted on.
pub(super) fn make_system(root: &Path) -> Result<()> {
    for dir in ["usr", "etc/alternatives", "tmp", "root", "home"] {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::write(root.join("etc/passwd"), "root:x:0:0::/root:/bin/sh\n")?;
    fs::write(root.join("etc/group"), "root:x:0:\n")?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, symlink};

        fs::set_permissions(root.join("tmp"), fs::Permissions::from_mode(0o1777))?;
        for name in ["bin", "sbin", "lib", "lib64"] {
            symlink(Path::new("usr").join(name), root.join(name))?;
        }
        // Debian's `cc` and `awk` lead through these.
        for name in ["cc", "c++", "awk"].map(|name| Path::new("etc/alternatives").join(name)) {
            if let Ok(program) = Path::new("/").join(&name).read_link() {
                symlink(program, root.join(name))?;
            }
        }
    }
    Ok(())
}
