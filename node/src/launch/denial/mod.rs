//! Tells the owner what the boundary refused a program that failed, and what would allow it.
//!
//! Hosts, and sockets on `landlock`, are refused by the node itself, which therefore knows of them.
//! Paths are refused by the kernel, which tells nobody but the program. So [`complaints`] finds the
//! paths that the program's errors name, and [`paths`] keeps those that the policy does deny.

mod complaints;
mod paths;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use fleet_confine::{Access, Ending, Finished, Forward, RefusedSocket, Tier};
use fleet_gateway::HostRefusal;

use super::Machine;
use complaints::Complaints;

const NO_FLAG: Remedy = Remedy::Advice("no flag allows it");
const USE_NAMESPACES: Remedy =
    Remedy::Advice("the `landlock` tier cannot confine it here; try --containment namespaces");
const USE_THE_PROXY: Remedy =
    Remedy::Advice("have the program use HTTPS_PROXY, and name the host with --allow-host");

/// One thing that a program was refused. The run chose parts of its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    what: String,
    pub remedy: Remedy,
}

/// What the owner can do about a denial.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Read(PathBuf),
    Write(PathBuf),
    Host(String),
    PrivateHost(String),
    Forward(u16),
    Advice(&'static str),
}

impl Denial {
    fn new(what: impl Into<String>, remedy: Remedy) -> Self {
        Self { what: what.into(), remedy }
    }

    /// For a job, which cannot be allowed to write anywhere else.
    pub fn explain_for_a_job(&self) -> String {
        match self.remedy {
            Remedy::Write(_) => {
                self.with(&Remedy::Advice("a job writes only its checkout, HOME and TMPDIR"))
            }
            _ => self.explain(),
        }
    }

    /// One line: what was refused, and the flag that would allow it.
    pub fn explain(&self) -> String {
        self.with(&self.remedy)
    }

    fn with(&self, remedy: &Remedy) -> String {
        let flag = |name: &str, value: &str| format!("to allow it: {name} {}", quoted(value));
        let advice = match remedy {
            Remedy::Read(path) => flag("--allow-read", &path.to_string_lossy()),
            Remedy::Write(path) => flag("--allow-write", &path.to_string_lossy()),
            Remedy::Host(host) => flag("--allow-host", host),
            Remedy::PrivateHost(host) => flag("--allow-private-host", host),
            Remedy::Forward(port) => flag("--forward", &port.to_string()),
            Remedy::Advice(text) => (*text).to_owned(),
        };
        format!("denied {}; {advice}", self.what)
    }
}

/// `word` as it may safely be pasted into a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(String::from).unwrap_or_default()
}

/// The denials that may lie behind the failure of a confined program.
pub fn behind(
    failed: &Finished,
    hosts: BTreeMap<String, HostRefusal>,
    machine: &Machine,
    access: &Access,
    cwd: &Path,
) -> Vec<Denial> {
    let boundary = &machine.boundary;
    let mut printed =
        [failed.output.stdout.window().bytes, failed.output.stderr.window().bytes].join(&b'\n');
    if let Ending::NotStarted(why) = &failed.ending {
        printed.extend(format!("\n{why}").bytes());
    }
    let complaints = Complaints::in_output(&printed);

    let mut denials: Vec<_> =
        hosts.into_iter().map(|(target, why)| of_host(&target, why)).collect();
    let inquiry = paths::Inquiry {
        boundary,
        owners_tree: machine.owners_tree.as_ref().map(|tree| &*tree.top),
        rights: boundary.rights(access),
        cwd,
    };
    denials.extend(inquiry.denials_among(&complaints));
    denials
        .extend(failed.refused_sockets.iter().filter_map(|socket| of_socket(*socket, &complaints)));

    // This tier's network has no route and no name server, so neither error can have another cause.
    if boundary.tier == Tier::Namespaces && complaints.tell_of_no_network() {
        denials.push(Denial::new("a name look-up or connection past the proxy", USE_THE_PROXY));
    }
    // Here only the program knows which port it has tried.
    if boundary.tier == Tier::Namespaces {
        let ports = complaints
            .ports_with_no_server()
            .filter(|port| machine.forwards.iter().all(|it| it.port != *port));
        denials.extend(ports.filter_map(of_port));
    }
    let landlock = failed.enforced.and_then(|enforced| enforced.landlock);
    if landlock.is_some_and(|landlock| !landlock.allows_moves)
        && complaints.tell_of_a_refused_move()
    {
        let remedy = Remedy::Advice("use Linux 5.19 or later, or try --containment namespaces");
        denials.push(Denial::new("moving a file between directories", remedy));
    }
    if complaints.tell_of_no_user_namespace() {
        let remedy =
            Remedy::Advice("start the program without its own sandbox (Chromium: --no-sandbox)");
        denials.push(Denial::new("a user namespace", remedy));
    }
    denials
}

/// `None` if the owner would have been refused there too.
fn of_port(port: u16) -> Option<Denial> {
    let can_be_forwarded = port.to_string().parse::<Forward>().is_ok();
    let remedy = if can_be_forwarded { Remedy::Forward(port) } else { NO_FLAG };
    fleet_confine::listening_ports()
        .contains(&port)
        .then(|| Denial::new(format!("connecting to your server on loopback port {port}"), remedy))
}

fn of_host(target: &str, why: HostRefusal) -> Denial {
    let host = target.strip_suffix(":443").unwrap_or(target).to_owned();
    let remedy = match why {
        HostRefusal::NotAllowed => Remedy::Host(host),
        HostRefusal::PrivateAddress => Remedy::PrivateHost(host),
        HostRefusal::PlainHttp => Remedy::Advice("the proxy forwards only https"),
    };
    Denial::new(format!("connecting to {target}"), remedy)
}

/// The C library tries sockets that it can do without, so one counts only if the program also
/// printed the error that it was given.
fn of_socket(socket: RefusedSocket, complaints: &Complaints) -> Option<Denial> {
    let not_permitted = complaints.tell_of_no_permission();
    match socket {
        RefusedSocket::Unix if not_permitted => Some(Denial::new("a Unix socket", USE_NAMESPACES)),
        RefusedSocket::Udp if complaints.tell_of_no_network() => {
            Some(Denial::new("a name look-up past the proxy", USE_THE_PROXY))
        }
        RefusedSocket::Udp if not_permitted => Some(Denial::new("a UDP socket", USE_NAMESPACES)),
        RefusedSocket::Other if not_permitted => {
            Some(Denial::new("a socket that is not TCP, UDP or Unix", USE_NAMESPACES))
        }
        RefusedSocket::Direct => Some(Denial::new("a TCP socket past the proxy", USE_THE_PROXY)),
        RefusedSocket::Loopback(port) if complaints.tell_of_no_server() => of_port(port),
        _ => None,
    }
}
