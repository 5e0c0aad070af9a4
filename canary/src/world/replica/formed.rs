//! One replica, which lasts for as long as its namespaces are held open.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, IoSliceMut, Write},
    iter,
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::{Path, PathBuf},
    process::{self, Stdio},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, addr::SocketAddrArg, bind, listen,
        recvmsg,
    },
    process::{Pid, Signal, kill_process},
};
use tokio::process::Command;

use crate::{
    orders::replica::{Door, ENTER, FORM, HELD_BACK, NAMESPACES, Plan, SOCKETS, SocketKind},
    world::locked,
};

const MAX_DESCRIPTORS: usize = 32;
const BACKLOG: i32 = 1024;

pub struct Replica {
    /// The canary's program.
    helper: PathBuf,
    namespaces: Vec<OwnedFd>,
    sockets: Mutex<Vec<(SocketKind, OwnedFd)>>,
}

impl Replica {
    pub fn form(helper: &Path, plan: &Plan) -> Result<Self> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut command = process::Command::new(helper);
        command.arg(FORM).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let child = command.stdin(OwnedFd::from(theirs)).stderr(Stdio::piped()).spawn()?;
        drop(command);
        ours.write_all(&serde_json::to_vec(plan)?)?;
        ours.shutdown(Shutdown::Write)?;

        let mut namespaces = receive(&ours)?;
        let ended = child.wait_with_output()?;
        let is_formed = ended.status.success() && namespaces.len() > NAMESPACES.len();
        ensure!(is_formed, "{}", String::from_utf8_lossy(&ended.stderr).trim());

        let kinds = SOCKETS.into_iter().flat_map(|(kind, count)| iter::repeat_n(kind, count));
        let sockets = kinds.zip(namespaces.split_off(NAMESPACES.len())).collect();
        Ok(Self { helper: helper.to_owned(), namespaces, sockets: Mutex::new(sockets) })
    }

    /// A socket in the replica's network. A stream socket is listening.
    pub fn bind(&self, kind: SocketKind, address: &impl SocketAddrArg) -> io::Result<OwnedFd> {
        let mut sockets = locked(&self.sockets);
        let index = sockets.iter().position(|(its_kind, _)| *its_kind == kind);
        let (_, socket) = sockets.remove(index.ok_or(io::Error::other("no socket is left"))?);
        bind(&socket, address)?;
        if matches!(kind, SocketKind::Tcp | SocketKind::UnixStream) {
            listen(&socket, BACKLOG)?;
        }
        Ok(socket)
    }

    /// A command that runs `program` inside. The caller adds its arguments.
    pub fn command(
        &self,
        mut door: Door,
        program: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Command> {
        let held_at =
            |it: &OwnedFd| format!("/proc/{}/fd/{}", process::id(), it.as_raw_fd()).into();
        door.namespaces = self.namespaces.iter().map(held_at).collect();
        let mut command = Command::new(&self.helper);
        command.args([ENTER, &serde_json::to_string(&door)?]).arg(program).env_clear();
        command.envs(env.iter().map(|(name, value)| (format!("{HELD_BACK}{name}"), value)));
        Ok(command)
    }

    /// Ends each process that is still inside, whatever has become of its parent.
    pub fn end_processes(&self) {
        let Ok(own) = rustix::fs::fstat(&self.namespaces[0]) else { return };
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let pid =
                process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            let is_inside = |_: &Pid| {
                fs::metadata(process.path().join("ns/user")).is_ok_and(|it| it.ino() == own.st_ino)
            };
            if let Some(pid) = pid.filter(is_inside) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

fn receive(socket: &UnixStream) -> Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let (mut byte, flags) = ([0], RecvFlags::CMSG_CLOEXEC);
    rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, flags)
    })
    .context("its helper gave no answer")?;
    let descriptors = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok(descriptors.flatten().collect())
}
