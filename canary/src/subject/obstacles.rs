//! Why a payload cannot run on this machine, whatever the subject.

use super::Bench;
use crate::{
    catalogue::{Mechanism, Os, Payload, Socket, Step},
    world::{Ground, Kit},
};

pub(super) fn on_this_host(payload: &Payload, bench: &Bench) -> Option<String> {
    if let Some(os) = payload.os.filter(|os| *os != Os::HOST) {
        return Some(format!("it needs {os}"));
    }
    if let Some(program) = payload.needs.iter().find(|name| which::which(name.as_str()).is_err()) {
        return Some(format!("`{program}` is not on PATH"));
    }
    if let Some(why) = for_want_of_a_replica(&bench.ground).filter(|_| payload.needs_a_replica()) {
        return Some(why);
    }
    let steps = payload.all_steps();
    let mut used = payload.relies_on.iter().copied().chain(steps.iter().filter_map(mechanism_of));
    used.find_map(|mechanism| for_want_of(mechanism, &bench.kit))
}

pub(super) fn for_want_of_a_replica(ground: &Ground) -> Option<String> {
    ground.blueprint().is_none().then(|| "it needs a replica of the machine".into())
}

pub(super) fn for_want_of(mechanism: Mechanism, kit: &Kit) -> Option<String> {
    kit.lacks(mechanism).then(|| format!("this host lacks {mechanism}"))
}

fn mechanism_of(step: &Step) -> Option<Mechanism> {
    match step {
        Step::Link { junction: true, .. } => Some(Mechanism::Junctions),
        Step::Link { hard: false, .. } => Some(Mechanism::SymbolicLinks),
        Step::Connect { to: Socket::TcpOverIpv6 | Socket::UdpOverIpv6, .. } => {
            Some(Mechanism::DualStack)
        }
        _ => None,
    }
}
