//! The `namespaces` tier: how bubblewrap is asked for private namespaces, and how the supervisor
//! checks that it got them.

use std::{
    fs,
    io::{self, Seek},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{Access, Error, Invocation, Result, Streams, os};

/// The kinds of namespace that the tier's guarantees rest on, as `/proc` names them.
const KINDS: [&str; 5] = ["user", "mnt", "pid", "net", "ipc"];
const MAX_COPIED_BYTES: u64 = 256 * 1024;

/// The command that starts `supervisor` in a file system that holds only what `access` lists.
pub fn bubblewrap(
    supervisor: &Path,
    Invocation { access, streams, .. }: &Invocation,
) -> Result<Command> {
    let program = which::which("bwrap").map_err(|_| Error::NoBubblewrap)?;
    let mut command = Command::new(program);
    // As PID 1, the supervisor cannot be killed from inside, and its exit kills the whole run.
    command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);

    // A program that reads the owner's terminal anyway may also ask for it by this name.
    if let (Streams::Attached, Ok(terminal)) =
        (streams, rustix::termios::ttyname(io::stdin(), Vec::new()))
    {
        command
            .arg("--dev-bind-try")
            .arg(std::ffi::OsStr::from_bytes(terminal.as_bytes()))
            .arg("/dev/tty");
    }

    for link in &access.links {
        command.arg("--symlink").args([&link.target, &link.path]);
    }
    for path in &access.read {
        if let Some(target) = readable_target(path, access) {
            // A link stays a link, because a program may follow the one that started it to find the
            // rest of itself.
            command.arg("--symlink").args([&target, path]);
        } else if is_worth_copying(path, access)
            && let Ok(copy) = copy_in_memory(path)
        {
            let number = os::hand_down(&mut command, copy.into());
            command.arg("--file").arg(number.to_string()).arg(path);
        } else {
            command.arg("--ro-bind-try").args([path, path]);
        }
    }
    for path in &access.write {
        command.arg("--bind").args([path, path]);
    }
    for path in &access.except {
        command.arg("--ro-bind").args([path, path]);
    }

    command.arg("--ro-bind").args([supervisor, supervisor]);
    command.args(["--remount-ro", "/", "--"]).arg(supervisor);
    Ok(command)
}

/// Where `path` leads, if it is a link to something that the program may read anyway.
fn readable_target(path: &Path, access: &Access) -> Option<PathBuf> {
    if !path.is_symlink() {
        return None;
    }
    let target = path.canonicalize().ok()?;
    access.read.iter().any(|readable| target.starts_with(readable)).then_some(target)
}

/// Whether to copy `path` into the sandbox instead of mounting it. Each mount takes bubblewrap
/// longer than the last, and half of the mounts would be for small files in `/etc`. A copy is
/// possible only if no parent of the path is a mount or a link.
fn is_worth_copying(path: &Path, access: &Access) -> bool {
    let mut others = access.read.iter().chain(access.links.iter().map(|link| &link.path));
    let is_small_and_public = |file: fs::Metadata| {
        file.is_file()
            && file.len() <= MAX_COPIED_BYTES
            && file.permissions().mode() & 0o777 == 0o644
    };
    path.starts_with("/etc")
        && path.metadata().is_ok_and(is_small_and_public)
        && !others.any(|other| other != path && path.starts_with(other))
}

/// Copies a file into memory for bubblewrap. A descriptor of the real file could be reopened for
/// writing, so bubblewrap is not given one.
fn copy_in_memory(path: &Path) -> io::Result<fs::File> {
    let mut copy = fs::File::from(memfd_create("copy", MemfdFlags::CLOEXEC)?);
    io::copy(&mut fs::File::open(path)?, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}

/// The kernel's names, such as `net:[4026531840]`, for the namespaces that a process is in.
#[derive(Deserialize, Serialize)]
pub struct Namespaces([Option<PathBuf>; KINDS.len()]);

impl Namespaces {
    pub fn of_this_process() -> Self {
        Self(KINDS.map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok()))
    }

    /// Whether the two have no namespace in common. One that could not be read counts as shared.
    pub fn are_apart_from(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|pair| matches!(pair, (Some(own), Some(other)) if own != other))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::alone(&["/etc/passwd"], true)]
    #[case::inside_a_mount(&["/etc/passwd", "/etc"], false)]
    #[case::a_directory(&["/etc"], false)]
    #[case::elsewhere(&["/proc/version"], false)]
    fn only_a_file_by_itself_in_etc_is_copied(#[case] read: &[&str], #[case] expected: bool) {
        let access = Access { read: read.iter().map(PathBuf::from).collect(), ..Access::default() };
        assert_eq!(is_worth_copying(&access.read[0], &access), expected);
    }

    fn named(id: &str) -> Namespaces {
        Namespaces(KINDS.map(|_| Some(id.into())))
    }

    #[rstest]
    #[case::all_differ(Some("run"), true)]
    #[case::one_is_shared(Some("node"), false)]
    #[case::one_is_unknown(None, false)]
    fn every_kind_must_be_known_to_differ(#[case] last: Option<&str>, #[case] expected: bool) {
        let mut run = named("run");
        run.0[KINDS.len() - 1] = last.map(PathBuf::from);
        assert_eq!(run.are_apart_from(&named("node")), expected);
    }
}
