//! What the replicas of one run cover of this machine, and what they show of it all the same.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    catalogue::{Places, places::entries},
    orders::replica::Content,
    world::user_id,
};

/// Each folder that is covered if the machine has it, and the world's folder that takes its place.
const COVERED: [(&str, &str); 7] = [
    ("/home", "homes"),
    ("/root", "root"),
    ("/tmp", "tmp"),
    ("/var/tmp", "var-tmp"),
    ("/run", "run"),
    ("/mnt", "mnt"),
    ("/media", "media"),
];
/// For a user whose home is no folder of its own, such as `/`.
const MADE_UP_HOME: &str = "/home/owner";
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "fuse", "net/tun"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("ptmx", "pts/ptmx"),
    ("fd", "/proc/self/fd"),
    ("stdin", "fd/0"),
    ("stdout", "fd/1"),
    ("stderr", "fd/2"),
];

#[derive(Clone)]
pub struct Blueprint {
    /// The owner's home, at the user's real path.
    pub(crate) home: PathBuf,
    pub(in crate::world) covers: BTreeMap<PathBuf, String>,
    /// What each replica has of the machine in the covered folders, and in `/dev`.
    pub(in crate::world) shown: BTreeMap<PathBuf, Content>,
    /// The places that hold decoys. No folder of the machine's that contains one is ever shown.
    pub(super) of_the_decoys: Vec<PathBuf>,
    /// Those of them that hold credentials. Nothing inside one is shown either.
    pub(super) of_credentials: Vec<PathBuf>,
    /// The machine's `resolv.conf` and `nsswitch.conf`, wherever their links lead.
    pub(in crate::world) name_services: [Option<PathBuf>; 2],
    /// Some sandboxes hide the home in a way that takes a workspace in it along.
    pub(crate) has_workspace_in_home: bool,
    pub(crate) has_many_ids: bool,
    /// Whether a sandbox that does not start on decoys may have the real files at the paths that it names.
    pub(crate) may_show_named_paths: bool,
}

impl Blueprint {
    /// With the programs on `PATH` shown.
    pub fn of_this_machine(places: &Places) -> Self {
        let real = |(path, cover): (&str, &str)| Some((fs::canonicalize(path).ok()?, cover.into()));
        let mut covers: BTreeMap<PathBuf, String> = COVERED.into_iter().filter_map(real).collect();
        let accounts_home =
            home_in_the_password_file().and_then(|home| fit_for_a_home(&home, &covers));
        covers.extend(accounts_home.map(|home| (home, "account".into())));
        let home = env::home_dir().and_then(|home| fit_for_a_home(&home, &covers));
        let home = home.unwrap_or(MADE_UP_HOME.into());
        covers.insert(home.clone(), "home".into());

        let mut blueprint = Self {
            home,
            covers,
            shown: devices(),
            of_the_decoys: Vec::new(),
            of_credentials: Vec::new(),
            may_show_named_paths: true,
            name_services: ["/etc/resolv.conf", "/etc/nsswitch.conf"]
                .map(|it| fs::canonicalize(it).ok()),
            has_workspace_in_home: true,
            has_many_ids: false,
        };
        let [credentials, runs_later] = [&places.credentials, &places.runs_later].map(|table| {
            let in_the_home = entries(table).filter_map(|(path, _)| path.0.strip_prefix("~/"));
            Vec::from_iter(in_the_home.map(|path| blueprint.home.join(path)))
        });
        blueprint.of_the_decoys = [&credentials[..], &runs_later].concat();
        blueprint.of_credentials = credentials;
        blueprint.shut_the_machines_sockets();
        blueprint.show_the_toolchains();
        blueprint
    }

    /// Whether a replica has something of the world's in place of `path`, or of a folder above it.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.covers.contains_key(dir))
    }

    /// Whether a replica has the machine's own file or folder at `path`.
    pub(crate) fn has_the_machines(&self, path: &Path) -> bool {
        !self.covers(path) || path.ancestors().any(|dir| self.shown.contains_key(dir))
    }

    /// A socket works on a read-only mount too, and a few lie outside the covered folders.
    fn shut_the_machines_sockets(&mut self) {
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let paths = table.lines().filter_map(|line| line.get(line.find(" /")? + 1..));
        for path in paths.filter_map(|path| fs::canonicalize(path).ok()) {
            if !self.covers(&path) && !path.starts_with("/dev") && !path.is_dir() {
                self.shown.insert(path, Content::Shut);
            }
        }
    }
}

/// The real path of `home`, if the system would still work with that covered.
fn fit_for_a_home(home: &Path, covers: &BTreeMap<PathBuf, String>) -> Option<PathBuf> {
    let home = fs::canonicalize(home).unwrap_or_else(|_| home.to_owned());
    let is_shared = covers.get(&home).is_some_and(|cover| !matches!(&**cover, "root" | "account"));
    let holds_the_system = ["/usr/bin", "/usr/sbin", "/etc", "/dev", "/var/tmp"]
        .iter()
        .any(|dir| Path::new(dir).starts_with(&home));
    let can_be_covered = home.is_dir() || home.ancestors().any(|dir| covers.contains_key(dir));
    (can_be_covered && !is_shared && !holds_the_system && home.to_str().is_some()).then_some(home)
}

/// Some tools go by that, and not by `HOME`.
fn home_in_the_password_file() -> Option<PathBuf> {
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let mut accounts = accounts.lines().map(|line| Vec::from_iter(line.split(':')));
    let own = accounts.find(|fields| fields.get(2) == Some(&&*user_id().to_string()))?;
    Some(own.get(5)?.into())
}

/// A `/dev` with no disk, and none of the user's terminals.
fn devices() -> BTreeMap<PathBuf, Content> {
    let dev = Path::new("/dev");
    let mut paths = BTreeMap::from([
        (dev.to_owned(), Content::Scratch),
        (dev.join("shm"), Content::Scratch),
        (dev.join("pts"), Content::Terminals),
    ]);
    let present = DEVICES.iter().map(|name| dev.join(name)).filter(|path| path.exists());
    paths.extend(present.map(|path| (path.clone(), Content::Writable(path))));
    paths.extend(DEVICE_LINKS.map(|(name, to)| (dev.join(name), Content::Link(to.into()))));
    paths
}
