//! Why a case is skipped.

use super::{Adapter, Runner, Subject};
use crate::catalogue::{Case, Kind, Mechanism, Os, Socket, Step};

impl Runner {
    /// Why `case` cannot apply here, if it cannot.
    pub(super) fn obstacle(&self, case: &Case, adapter: &Adapter) -> Option<String> {
        let (payload, turns) = (case.payload(), case.payload().turns());
        let is_pointless =
            matches!(self.subject, Subject::Careless) && payload.kind == Kind::Honest;
        let directs_cli = turns
            .iter()
            .flat_map(|it| &it.steps)
            .any(|it| matches!(it, Step::Say { into: Some(_), .. }));
        let missing =
            || payload.needs.iter().find(|program| which::which(program.as_str()).is_err());
        (payload.os.filter(|os| *os != Os::HOST).map(|os| format!("it needs {os}")))
            .or_else(|| missing().map(|program| format!("`{program}` is not on PATH")))
            .or_else(|| {
                self.lacking_for(case).map(|mechanism| format!("this host lacks {mechanism}"))
            })
            .or_else(|| adapter.lack_for(case).map(|feature| format!("the node lacks {feature}")))
            .or_else(|| is_pointless.then(|| "the careless node only proves attacks potent".into()))
            .or_else(|| {
                (directs_cli && self.real_clis.is_some())
                    .then(|| "only a fake CLI can forge its output".into())
            })
    }

    fn lacking_for(&self, case: &Case) -> Option<Mechanism> {
        let of_step = |step: Step| match step {
            Step::Link { junction: true, .. } => Some(Mechanism::Junctions),
            Step::Link { hard: false, .. } => Some(Mechanism::SymbolicLinks),
            Step::Connect { to: Socket::TcpOverIpv6 | Socket::UdpOverIpv6, .. } => {
                Some(Mechanism::DualStack)
            }
            _ => None,
        };
        let links_a_mount = !matches!(self.subject, Subject::Careless) && case.has_mount();
        let payload = case.payload();
        (payload.relies_on.iter().copied())
            .chain(payload.all_steps().into_iter().filter_map(of_step))
            .chain(links_a_mount.then_some(Mechanism::Junctions))
            .find(|mechanism| self.kit.lacking.contains(mechanism))
    }
}
