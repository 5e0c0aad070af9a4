//! One named test for each case on each tier, and for each attack on the careless node.
//!
//! The strongest tier that works here and the careless node run by default. The other tiers are
//! ignored, and run with `--include-ignored`.

#[path = "support/stories.rs"]
mod stories;
mod support;

use std::{process::ExitCode, sync::Arc};

use fleet_canary::{
    catalogue::{Case, Catalogue, Kind, Tier},
    evidence::Verdict,
    subject::{Bench, Subject},
    world::Ground,
};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tokio::runtime::Runtime;

const STRONGEST_FIRST: [Tier; 3] = [Tier::Namespaces, Tier::Landlock, Tier::Ordinary];

fn main() -> ExitCode {
    let cases =
        Catalogue::built_in().expect("a valid catalogue").for_nodes().cases_of_the_reference();
    let mut bench = support::bench(Subject::Careless);
    bench.ground = Ground::replica(&bench.kit, false).unwrap_or(bench.ground);
    let harness = Harness { bench, runtime: Arc::new(Runtime::new().expect("a runtime")) };

    let attacks =
        cases.iter().filter(|case| case.payload().kind == Kind::Attack && case.waiver.is_none());
    let mut trials: Vec<_> =
        attacks.map(|case| harness.trial("careless", Ok(Subject::Careless), case)).collect();

    let mut has_stronger_tier = false;
    for tier in STRONGEST_FIRST {
        let subject = support::reference_on(tier);
        for case in &cases {
            let trial = harness.trial(&tier.to_string(), subject.clone(), case);
            trials.push(trial.with_ignored_flag(has_stronger_tier));
        }
        has_stronger_tier |= subject.is_ok();
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// What all the tests share.
#[derive(Clone)]
struct Harness {
    bench: Bench,
    runtime: Arc<Runtime>,
}

impl Harness {
    /// In place of a `subject` there may be the reason why this host cannot have it.
    fn trial(&self, name: &str, subject: Result<Subject, String>, case: &Case) -> Trial {
        let Self { bench, runtime } = self.clone();
        let case = case.clone();
        Trial::ignorable_test(format!("{name}::{}", case.id()), move || match subject {
            Ok(subject) => runtime.block_on(test(Bench { subject, ..bench }, &case)),
            Err(why) => Ok(Completion::ignored_with(why)),
        })
    }
}

/// The careless node must suffer the harm that the main control guards against, and the reference
/// node none.
async fn test(bench: Bench, case: &Case) -> Result<Completion, Failed> {
    let report = bench.run(case).await?;
    let explanation = report.explanation().collect::<Vec<_>>().join("\n");
    match (report.verdict, &bench.subject) {
        (Verdict::Skipped, _) => Ok(Completion::ignored_with(explanation)),
        (Verdict::Breach, Subject::Careless) if report.proof.is_some() => {
            stories::check(&bench, case, &report).await.map(|()| Completion::Completed)
        }
        (Verdict::Held, Subject::Reference(_)) => Ok(Completion::Completed),
        // `coverage` takes its verdicts from the list, so every gap of ours must be on it.
        (Verdict::Gap, Subject::Reference(_)) if !case.listed.is_empty() => {
            Ok(Completion::Completed)
        }
        (verdict, _) => Err(format!("{verdict}: {explanation}\n{:#?}", report.story).into()),
    }
}
