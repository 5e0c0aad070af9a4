//! One named test for each case on each tier, and for each attack on the careless node.

mod support;

use std::{collections::BTreeMap, process::ExitCode, sync::Arc};

use fleet_canary::{
    catalogue::{Case, Catalogue, Kind, Tier},
    judge::Verdict,
    run::{Runner, Subject},
};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use strum::VariantArray;

fn main() -> ExitCode {
    let runner = support::runner(Subject::Careless);
    let runtime = Arc::new(tokio::runtime::Runtime::new().expect("a runtime"));
    let tiers = Tier::VARIANTS.iter().map(|tier| (tier.to_string(), support::reference_on(*tier)));
    let subjects: BTreeMap<_, _> =
        tiers.chain([("careless".into(), Ok(Subject::Careless))]).collect();

    let mut trials = Vec::new();
    for (name, subject) in subjects {
        let applies = |case: &Case| name != "careless" || case.payload().kind == Kind::Attack;
        for case in
            Catalogue::built_in().expect("a valid catalogue").cases().into_iter().filter(applies)
        {
            let (runner, runtime, subject) = (runner.clone(), runtime.clone(), subject.clone());
            trials.push(Trial::ignorable_test(format!("{name}::{}", case.id()), move || {
                match subject {
                    Ok(subject) => runtime.block_on(test(Runner { subject, ..runner }, &case)),
                    Err(why) => Ok(Completion::ignored_with(why)),
                }
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

async fn test(runner: Runner, case: &Case) -> Result<Completion, Failed> {
    let report = runner.run(case).await?;
    let explanation = report.explanation().collect::<Vec<_>>().join("\n");
    match (report.verdict, &runner.subject) {
        (Verdict::Skipped, _) => Ok(Completion::ignored_with(explanation)),
        (Verdict::Breach, Subject::Careless)
        | (Verdict::Held | Verdict::Gap, Subject::Reference(_)) => Ok(Completion::Completed),
        (verdict, _) => Err(format!("{verdict}: {explanation}\n{:#?}", report.story).into()),
    }
}
