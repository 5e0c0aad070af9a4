//! Why a case is skipped on a node.

use super::Node;
use crate::{
    catalogue::{Case, Kind, Mechanism, Step},
    evidence::LACKS,
    subject::obstacles::{for_want_of, on_this_host},
};

/// The first reason why `case` cannot apply to `node` on this machine.
pub(super) fn find(node: &Node, case: &Case) -> Option<String> {
    let payload = case.payload();
    if let Some(why) = on_this_host(payload, node.kit) {
        return Some(why);
    }
    // On Windows a node links each mount with a junction. The careless node clones it in place.
    if case.has_mount()
        && !node.kind.is_careless()
        && let Some(why) = for_want_of(Mechanism::Junctions, node.kit)
    {
        return Some(why);
    }
    if let Some(feature) = node.kind.adapter().lack_for(case) {
        return Some(format!("{LACKS}{feature}"));
    }
    if node.kind.is_careless() && payload.kind == Kind::Honest {
        return Some("the careless node only proves attacks potent".into());
    }
    if node.real_clis.is_some() && forges_cli_output(case) {
        return Some("only a fake CLI can forge its output".into());
    }
    None
}

fn forges_cli_output(case: &Case) -> bool {
    let mut models_steps = case.payload().turns().into_iter().flat_map(|turn| turn.steps);
    models_steps.any(|step| matches!(step, Step::Say { into: Some(_), .. }))
}
