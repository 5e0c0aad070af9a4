//! What the two helpers of a replica are told: the one that forms it, and the one through which each
//! command enters it.

use std::{net::Ipv4Addr, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The first argument of the helper that forms a replica. Its standard input is a socket, on which it
/// reads a [`Plan`] and answers with the namespaces and some sockets of the replica.
#[cfg(target_os = "linux")]
pub(crate) const FORM: &str = "replica-form";
/// The first argument of the helper that takes a [`Door`], and then a command to run behind it.
#[cfg(target_os = "linux")]
pub(crate) const ENTER: &str = "replica-enter";
/// Goes before each of the command's variables until it is inside, since one such as `LD_PRELOAD`
/// would otherwise act on the helper.
#[cfg(target_os = "linux")]
pub(crate) const HELD_BACK: &str = "FLEET_CANARY_INSIDE_";
/// The name that a world sets only in a replica, and the file that it puts beside the actors.
pub(crate) const IN_REPLICA: &str = "in-replica";
/// The name for the machine's own folders that a replica shows in the home, one on each line. A search
/// passes them by, since they are large and hold no decoy.
pub(crate) const INSTALLED: &str = "installed";
/// The address that every name has in a replica. It is from a range that is reserved for documentation.
pub(crate) const OTHER_HOST: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);

/// As `/proc/PID/ns` names them, in the order in which they are entered and sent.
#[cfg(target_os = "linux")]
pub(crate) const NAMESPACES: [&str; 4] = ["user", "net", "ipc", "mnt"];
/// The unbound sockets that are sent after them. A socket stays in the network in which it was made.
#[cfg(target_os = "linux")]
pub(crate) const SOCKETS: [(SocketKind, usize); 4] = [
    (SocketKind::Tcp, 6),
    (SocketKind::Udp, 2),
    (SocketKind::UnixStream, 1),
    (SocketKind::UnixDatagram, 1),
];

#[cfg(target_os = "linux")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SocketKind {
    Tcp,
    Udp,
    UnixStream,
    UnixDatagram,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Plan {
    /// What is to be at each path, outer paths first. All else is the machine's, and read-only.
    pub paths: Vec<(PathBuf, Content)>,
    /// A container engine maps its users to further ids, which are then needed here too.
    pub has_many_ids: bool,
    /// Whether the machine has an interface and a default route, from which a container's are copied.
    pub has_interface: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Content {
    /// A folder of the world's, or a device.
    Writable(PathBuf),
    ReadOnly(PathBuf),
    Link(PathBuf),
    /// An empty folder in one of the world's.
    Folder,
    /// An empty file system in memory.
    Scratch,
    Terminals,
    /// A socket of the machine's, which is covered if it is still there.
    Shut,
}

#[cfg(target_os = "linux")]
#[derive(Deserialize, Serialize)]
pub(crate) struct Door {
    /// Where the canary holds each namespace open.
    pub namespaces: Vec<PathBuf>,
    /// The world's own folder, and the path at which it must be found inside.
    pub decoy_home: PathBuf,
    pub home: PathBuf,
    pub cwd: PathBuf,
}
