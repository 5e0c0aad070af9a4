//! What became of a program.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{capture::Output, enforced::Enforced, servers::Servers};

/// A program that is no longer running, or that never started.
pub struct Finished {
    /// Why some of an attached program's output could not be passed on.
    pub lost_output: Option<std::io::Error>,
    pub ending: Ending,
    /// `None` if the supervisor did not get as far as confining the program, which then never ran.
    pub enforced: Option<Enforced>,
    /// The sockets that the supervisor refused. It intercepts socket calls only on `landlock`.
    pub refused_sockets: BTreeSet<RefusedSocket>,
    /// The servers that the program left running, if it was allowed to.
    pub servers: Option<Servers>,
    pub output: Output,
    pub duration: Duration,
}

/// Why a program is not running.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Ending {
    Exited(i32),
    /// The signal with this number killed the program.
    Signalled(i32),
    /// The node killed the program. The text names the limit or other reason.
    Killed(String),
    TimedOut,
    /// It could not be started or supervised, for the reason in the text.
    NotStarted(String),
}

/// A use of a socket that the boundary did not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum RefusedSocket {
    Unix,
    Udp,
    /// Of any other kind but TCP, such as a raw one.
    Other,
    /// A direct TCP connection to another host, bypassing the gateway.
    Direct,
    /// A TCP connection to this loopback port, on which no server of the run listens.
    Loopback(u16),
}

/// What a supervisor has said of its program so far.
#[derive(Default)]
pub(super) struct Observed {
    /// Why some of an attached program's output could not be passed on.
    pub lost_output: Option<std::io::Error>,
    pub enforced: Option<Enforced>,
    pub refused_sockets: BTreeSet<RefusedSocket>,
    #[cfg_attr(windows, expect(dead_code, reason = "there are no servers on Windows"))]
    pub has_left_servers: bool,
    pub servers: Option<Servers>,
}

impl Ending {
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Signalled(_) | Self::Killed(_) | Self::TimedOut | Self::NotStarted(_) => None,
        }
    }
}
