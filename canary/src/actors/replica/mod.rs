//! The helpers that form a replica of the machine, and that start a command in it.
//!
//! They are processes of their own because only one with a single thread may change its user namespace.

mod enter;
mod files;
mod network;

use std::{
    fs::{self, File},
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    process::{self, Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::{getegid, geteuid},
    thread::UnshareFlags,
};

use crate::orders::replica::{NAMESPACES, Plan};
pub use enter::enter;

/// Makes the user root, with the ids that `/etc/subuid` and `/etc/subgid` lend it. Root needs no loan.
const MAP_MANY_IDS: &str = r#"
    for kind in u g; do
        first=$(awk -F: -v name="$(id -nu)" -v id="$(id -u)" \
            '$1 == name || $1 == id { print $2; exit }' /etc/sub${kind}id)
        if [ "$(id -u)" = 0 ]; then
            printf '0 0 1\n1 %s 65536\n' "${first:-100000}" >/proc/$0/${kind}id_map
        else
            new${kind}idmap $0 0 "$(id -$kind)" 1 1 "${first:?is not in /etc/sub${kind}id}" 65536
        fi
    done"#;
const KEEP_MANY_IDS: &str =
    r"for kind in u g; do printf '0 0 1\n1 1 65536\n' >/proc/$0/${kind}id_map; done";

pub fn form() -> Result<ExitCode> {
    let plan: Plan = serde_json::from_reader(io::stdin().lock())?;
    let mapping = |script| plan.has_many_ids.then_some(script);

    unshare(UnshareFlags::NEWNS, mapping(MAP_MANY_IDS))?;
    files::arrange(&plan.paths)?;
    // The kernel locks the mounts that a user namespace inherits. So not even the root of this second
    // one can lift a cover, or make the system writable.
    let the_rest = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC;
    unshare(the_rest, mapping(KEEP_MANY_IDS))?;
    network::set_up(plan.has_interface).context("cannot set up its network")?;

    let mut descriptors: Vec<OwnedFd> = Vec::new();
    for name in NAMESPACES {
        descriptors.push(File::open(format!("/proc/self/ns/{name}"))?.into());
    }
    descriptors.extend(network::sockets()?);
    send(&descriptors)?;
    Ok(ExitCode::SUCCESS)
}

/// Enters a new user namespace, and `others`. The user keeps its one id, unless a `script` maps several:
/// only a process that has stayed outside may do that.
fn unshare(others: UnshareFlags, script: Option<&str>) -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let start = |script| {
        let script = format!("read _; set -e; {script}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, &process::id().to_string()]).stdin(Stdio::piped()).spawn()
    };
    let mapper = script.map(start).transpose()?;

    #[expect(deprecated, reason = "it is unsound only with `FILES`, which is not among the flags")]
    rustix::thread::unshare(UnshareFlags::NEWUSER | others)
        .context("this host gives no user namespaces")?;
    if let Some(mut mapper) = mapper {
        // To wait closes its input, which tells it to begin.
        ensure!(mapper.wait()?.success(), "cannot map the ids that a container needs");
        return Ok(());
    }
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
        .context("this host restricts user namespaces")
}

fn send(descriptors: &[OwnedFd]) -> Result<()> {
    let borrowed = Vec::from_iter(descriptors.iter().map(AsFd::as_fd));
    let mut space = vec![MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(borrowed.len()))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    ensure!(control.push(SendAncillaryMessage::ScmRights(&borrowed)), "too many sockets");
    sendmsg(io::stdin(), &[IoSlice::new(b"!")], &mut control, SendFlags::empty())?;
    Ok(())
}
