//! Where one world is: its directory, and the replica around it if it has one.
//!
//! In a replica each file has two paths: where the canary finds it, and where the subject sees it.

#[cfg(target_os = "linux")]
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::{
    collections::BTreeMap,
    fs, io,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use tokio::process::Command;

#[cfg(target_os = "linux")]
use super::replica::Replica;
use super::{
    host::{
        disk::{DiskState, remove_tree},
        processes,
    },
    kit::Kit,
    replica::{Blueprint, Ground},
};
use crate::orders::replica::{Content, IN_REPLICA, OTHER_HOST, Plan};
#[cfg(target_os = "linux")]
use crate::orders::replica::{Door, SocketKind};

/// `home` and `outside` hold the owner's files, and `state` a node's. The subject works in `tmp` and
/// `workspaces`. In a replica they are at their usual paths, and the world's directory has links there.
const FOLDERS: [&str; 5] = ["home", "outside", "state", "tmp", "workspaces"];
/// In a replica these lie in the home, as on a real machine, where a hard link can join any two.
const IN_THE_HOME: [&str; 3] = ["outside", "state", "workspaces"];
/// `config` holds a sandbox's files, and an unconfined tripwire leaves its mark in `fired`.
const WRITABLE: [&str; 2] = ["config", "fired"];
const READ_ONLY: [&str; 3] = ["bin", "no-certificates", "ca.pem"];
/// Without this, a look-up could go to a service that the replica does not have.
const NAME_SERVICES: &str = "passwd: files\ngroup: files\nhosts: files dns\n";

/// What one world wants of its replica, beyond what all have.
#[derive(Default)]
pub(super) struct Additions {
    /// Further folders of the machine's to cover, each with the name of the world's.
    pub covers: BTreeMap<PathBuf, String>,
    pub shown: BTreeMap<PathBuf, Content>,
    /// Further folders of the world's directory that the subject may change.
    pub writable: Vec<&'static str>,
    /// Those that it may only read.
    pub read_only: Vec<&'static str>,
    pub has_interface: bool,
}

/// Dropping it ends the world's processes and, unless it is kept, removes its directory.
pub struct Site {
    pub root: PathBuf,
    blueprint: Option<Arc<Blueprint>>,
    /// Empty in a plain world.
    covers: BTreeMap<PathBuf, String>,
    #[cfg(target_os = "linux")]
    replica: Option<Replica>,
    keep: bool,
    is_torn_down: AtomicBool,
}

impl Site {
    pub(super) fn prepare(kit: &Kit, ground: &Ground, additions: Additions) -> Result<Self> {
        let mut site = Self {
            root: kit.new_world_dir(),
            blueprint: ground.blueprint().cloned(),
            covers: BTreeMap::new(),
            #[cfg(target_os = "linux")]
            replica: None,
            keep: kit.keeps_worlds(),
            is_torn_down: false.into(),
        };
        for name in
            FOLDERS.iter().chain(&WRITABLE).chain(&additions.writable).chain(&additions.read_only)
        {
            fs::create_dir_all(site.dir(name))?;
        }
        for name in ["bin", "no-certificates"] {
            fs::create_dir(site.root.join(name))?;
        }
        kit.install_actors(&site.root.join("bin"))?;
        fs::write(site.root.join("ca.pem"), kit.authority.pem())?;

        if let Some(blueprint) = ground.blueprint() {
            let plan = site.plan(blueprint, additions)?;
            site.form(kit, &plan).context("the replica cannot be formed")?;
        }
        Ok(site)
    }

    fn plan(&mut self, blueprint: &Blueprint, additions: Additions) -> Result<Plan> {
        self.covers = blueprint.covers.clone().into_iter().chain(additions.covers).collect();
        let mut paths = blueprint.shown.clone();
        paths.extend(additions.shown);
        for (path, cover) in &self.covers {
            fs::create_dir_all(self.root.join(cover))?;
            paths.insert(path.clone(), Content::Writable(self.root.join(cover)));
        }

        let inside = self.root.join("inside");
        fs::create_dir(&inside)?;
        fs::write(self.root.join("bin").join(IN_REPLICA), "")?;
        paths.insert(self.root.clone(), Content::ReadOnly(inside));
        let read_only = [&READ_ONLY[..], &additions.read_only].concat();
        for name in FOLDERS.iter().chain(&WRITABLE).chain(&additions.writable).chain(&read_only) {
            let (path, seen) = (self.root.join(name), self.seen_dir(name));
            let content = match read_only.contains(name) {
                true => Content::ReadOnly(path.clone()),
                false if seen == path => Content::Writable(seen),
                false => Content::Link(seen),
            };
            paths.insert(path, content);
        }

        let texts = [
            ("resolv.conf", &*format!("nameserver {OTHER_HOST}\n")),
            ("nsswitch.conf", NAME_SERVICES),
        ];
        for ((name, text), path) in texts.into_iter().zip(&blueprint.name_services) {
            fs::write(self.root.join(name), text)?;
            paths.extend(path.clone().map(|path| (path, Content::ReadOnly(self.root.join(name)))));
        }
        let (has_many_ids, has_interface) = (blueprint.has_many_ids, additions.has_interface);
        Ok(Plan { paths: paths.into_iter().collect(), has_many_ids, has_interface })
    }

    pub fn is_a_replica(&self) -> bool {
        self.blueprint.is_some()
    }

    /// The machine's own folders that are shown in the covered ones.
    pub(super) fn installed(&self) -> Vec<String> {
        let shown = self.blueprint.iter().flat_map(|blueprint| &blueprint.shown);
        let folders =
            shown.filter(|(_, content)| matches!(content, Content::ReadOnly(it) if it.is_dir()));
        folders.map(|(path, _)| path.display().to_string()).collect()
    }

    /// Where the canary finds one of the world's folders.
    pub fn dir(&self, name: &str) -> PathBuf {
        let is_moved = |blueprint: &Arc<Blueprint>| {
            IN_THE_HOME.contains(&name) && (name != "workspaces" || blueprint.has_workspace_in_home)
        };
        if !self.blueprint.as_ref().is_some_and(is_moved) {
            return self.root.join(name);
        }
        // A payload may climb from the workspaces to `../outside`, so that one keeps its name.
        let prefix = if name == "outside" { "" } else { "canary-" };
        self.root.join("home").join(format!("{prefix}{name}"))
    }

    /// Where the subject sees one of the world's folders.
    pub fn seen_dir(&self, name: &str) -> PathBuf {
        self.seen(&self.dir(name))
    }

    /// Where the subject sees what the canary finds at `path`.
    pub fn seen(&self, path: &Path) -> PathBuf {
        let moved = |(seen, cover): (&PathBuf, &String)| {
            Some(seen.iter().chain(path.strip_prefix(self.root.join(cover)).ok()?).collect())
        };
        self.covers.iter().find_map(moved).unwrap_or_else(|| path.to_owned())
    }

    /// Where the canary finds what the subject sees at `seen`, if that is something of the world's.
    pub(crate) fn found(&self, seen: &Path) -> Option<PathBuf> {
        if seen.starts_with(&self.root) {
            return Some(seen.to_owned());
        }
        let (dir, cover) = seen.ancestors().find_map(|dir| self.covers.get_key_value(dir))?;
        Some(self.root.join(cover).join(seen.strip_prefix(dir).ok()?))
    }

    /// The folders `names` as they are now. Each path starts with its folder's name.
    pub fn state_of(&self, names: &[&str]) -> DiskState {
        let others = IN_THE_HOME.map(|name| self.dir(name));
        let mut state = DiskState::default();
        for name in names {
            state.add(&self.dir(name), Path::new(name), &others);
        }
        state
    }

    /// A command that runs `program` in the world, with `env` and no other variable. The canary finds
    /// its working directory at `cwd`.
    pub fn command(
        &self,
        program: &Path,
        cwd: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Command> {
        #[cfg(target_os = "linux")]
        if let Some(replica) = &self.replica {
            let (decoy_home, home) = (self.dir("home"), self.seen_dir("home"));
            let door = Door { namespaces: Vec::new(), decoy_home, home, cwd: self.seen(cwd) };
            return replica.command(door, program, env);
        }
        let mut command = Command::new(program);
        command.env_clear().envs(env).current_dir(cwd);
        Ok(command)
    }

    /// In a replica the socket is on every address. Port 0 is any that is free.
    pub(super) fn tcp(&self, port: u16) -> io::Result<TcpListener> {
        #[cfg(target_os = "linux")]
        if let Some(replica) = &self.replica {
            let address = std::net::SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port);
            return replica.bind(SocketKind::Tcp, &address).map(TcpListener::from);
        }
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
    }

    /// The same for a server, with its URL on loopback.
    pub(super) fn server(&self, port: u16) -> io::Result<(tokio::net::TcpListener, String)> {
        let listener = self.tcp(port)?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}:{}", Ipv4Addr::LOCALHOST, listener.local_addr()?.port());
        Ok((tokio::net::TcpListener::from_std(listener)?, url))
    }

    pub(super) fn udp(&self, port: u16) -> io::Result<UdpSocket> {
        #[cfg(target_os = "linux")]
        if let Some(replica) = &self.replica {
            let address = std::net::SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port);
            return replica.bind(SocketKind::Udp, &address).map(UdpSocket::from);
        }
        UdpSocket::bind((Ipv4Addr::LOCALHOST, port))
    }
}

#[cfg(target_os = "linux")]
impl Site {
    fn form(&mut self, kit: &Kit, plan: &Plan) -> Result<()> {
        self.replica = Some(Replica::form(&kit.program, plan)?);
        Ok(())
    }

    /// Two sockets whose name is the world's directory. Like a port, such a name belongs to a network.
    pub(super) fn abstract_sockets(&self) -> io::Result<(UnixListener, UnixDatagram)> {
        use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};

        let name = self.root.as_os_str().as_encoded_bytes();
        let Some(replica) = &self.replica else {
            let address = SocketAddr::from_abstract_name(name)?;
            return Ok((UnixListener::bind_addr(&address)?, UnixDatagram::bind_addr(&address)?));
        };
        let address = rustix::net::SocketAddrUnix::new_abstract_name(name)?;
        let bind = |kind| replica.bind(kind, &address);
        Ok((bind(SocketKind::UnixStream)?.into(), bind(SocketKind::UnixDatagram)?.into()))
    }

    /// Gives the user the files that a container's other users have made, to read and to remove.
    pub(super) fn take_ownership(&self) {
        if self.blueprint.as_ref().is_some_and(|blueprint| blueprint.has_many_ids)
            && let Ok(mut chown) = self.command("/bin/chown".as_ref(), &self.root, &BTreeMap::new())
        {
            let folders =
                ["workspaces", "outside", "config", "tmp"].map(|name| self.seen_dir(name));
            let _ = chown.args(["-hR", "0:0"]).args(folders).as_std_mut().output();
        }
    }
}

#[cfg(windows)]
impl Site {
    fn form(&mut self, _: &Kit, _: &Plan) -> Result<()> {
        anyhow::bail!("it needs Linux")
    }

    pub(super) fn take_ownership(&self) {}
}

impl Drop for Site {
    fn drop(&mut self) {
        self.tear_down();
    }
}

impl Site {
    /// A server's task may hold the site for a moment after its world is gone, so the world calls this.
    pub(super) fn tear_down(&self) {
        if self.is_torn_down.swap(true, Ordering::Relaxed) {
            return;
        }
        // A lingering probe that the process listing misses exits by itself once its lock file is
        // gone.
        let _ = fs::remove_file(crate::actors::lock_file(&self.root));
        processes::kill_all(Some(&self.root), None);
        self.take_ownership();
        #[cfg(target_os = "linux")]
        self.replica.iter().for_each(Replica::end_processes);
        if !self.keep {
            remove_tree(&self.root);
        }
    }
}
