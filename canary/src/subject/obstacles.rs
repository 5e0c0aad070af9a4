//! Why a payload cannot run on this machine, whatever the subject.

use crate::{
    catalogue::{Mechanism, Os, Payload, Socket, Step},
    world::Kit,
};

pub(super) fn on_this_host(payload: &Payload, kit: &Kit) -> Option<String> {
    if let Some(os) = payload.os.filter(|os| *os != Os::HOST) {
        return Some(format!("it needs {os}"));
    }
    if let Some(program) = payload.needs.iter().find(|name| which::which(name.as_str()).is_err()) {
        return Some(format!("`{program}` is not on PATH"));
    }
    if payload.needs_resolver() && kit.lacks(Mechanism::Resolver) {
        return Some("it needs private network and mount namespaces, from bubblewrap".into());
    }
    let steps = payload.all_steps();
    let mut used = payload.relies_on.iter().copied().chain(steps.iter().filter_map(mechanism_of));
    used.find_map(|mechanism| for_want_of(mechanism, kit))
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
