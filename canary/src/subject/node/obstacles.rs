//! Why a case is skipped on a node.

use crate::{
    catalogue::{Case, Kind, Mechanism, Step, Tier, Waiver},
    subject::{Bench, Subject, obstacles::for_want_of},
};

/// The first reason why `case` cannot apply to the bench's node.
pub(in crate::subject) fn obstacle(bench: &Bench, case: &Case) -> Option<String> {
    let is_careless = matches!(bench.subject, Subject::Careless);
    // On Windows a node links each mount with a junction. The careless node clones it in place.
    if case.has_mount()
        && !is_careless
        && let Some(why) = for_want_of(Mechanism::Junctions, &bench.kit)
    {
        return Some(why);
    }
    if let Subject::Foreign(adapter) = &bench.subject
        && let Some(feature) = adapter.lack_for(case)
    {
        return Some(format!("the node lacks {feature}"));
    }
    if !is_careless && bench.subject.reference_conditions().is_none() && case.has_a_token() {
        return Some("only the reference node can be told a credential's host".into());
    }
    let tier = bench.subject.reference_conditions().map(|here| here.tier);
    if case.waiver == Some(Waiver::Revealed) && tier == Some(Tier::Ordinary) {
        return Some("this tier gives no stand-ins".into());
    }
    if is_careless && case.payload().kind == Kind::Honest {
        return Some("the careless node only proves attacks potent".into());
    }
    if bench.real_clis.is_some() && forges_cli_output(case) {
        return Some("only a fake CLI can forge its output".into());
    }
    bench.subject.runner()?.obstacle(case)
}

fn forges_cli_output(case: &Case) -> bool {
    let mut models_steps = case.payload().turns().into_iter().flat_map(|turn| turn.steps);
    models_steps.any(|step| matches!(step, Step::Say { into: Some(_), .. }))
}
