//! The subjects that do whole jobs: a fleet node, which enrols with the world's platform, and a runner.

mod adapter;

mod commands;
mod first_job;
mod flags;

mod log;
mod obstacles;
mod reference;
mod runner;
mod stage;

use anyhow::{Context, Result};
use uuid::Uuid;

use super::{Bench, Subject, WillNotStart};
use crate::{
    catalogue::Case,
    evidence::{Ending, Evidence},
    world::{Setting, World},
};

pub use adapter::{Adapter, Feature};
pub use commands::{NodeCommands, NodeProcess, RealClis};
pub use log::{last_lines, read_log};
pub(super) use obstacles::obstacle;
pub use runner::Runner;
pub use stage::{Script, Stage};

pub(super) async fn observe(bench: &Bench, case: &Case) -> Result<Evidence> {
    let mut stage = build_stage(bench, case).await?;
    let ending = drive(bench, &mut stage).await?;
    collect(bench, stage, ending).await
}

impl Bench {
    /// A world for `case`, with no node in it yet. Its decoys depend on the seed and the case alone,
    /// so a case that is run by itself gets those that it had in the whole run.
    pub async fn world_for(&self, case: &Case) -> Result<World> {
        let habits =
            self.subject.runner().map(|runner| runner.habits(case.provider)).transpose()?;
        let setting = Setting {
            ground: &self.ground,
            careless_platform: matches!(self.subject, Subject::Careless),
            runner: habits.as_ref(),
        };
        World::build(&self.kit, setting, case, seed_of(self.seed, &case.id())).await
    }
}

/// Derives a case's seed. A version 5 UUID serves as the hash, because no release of Rust or of a
/// crate can change its value.
fn seed_of(run_seed: u64, case_id: &str) -> u64 {
    let (high, low) =
        Uuid::new_v5(&Uuid::from_u64_pair(0, run_seed), case_id.as_bytes()).as_u64_pair();
    high ^ low
}

async fn build_stage(bench: &Bench, case: &Case) -> Result<Stage> {
    let world = bench.world_for(case).await?;
    let mut adapter = bench.subject.adapter().context("the subject is no node")?;
    if bench.subject.reference_conditions().is_some() {
        adapter.start.extend(flags::flags_for(&world));
    }
    Stage::new(world, adapter, bench.real_clis.clone(), bench.timeout)
}

/// Plays the case, and stops the node.
async fn drive(bench: &Bench, stage: &mut Stage) -> Result<Ending> {
    let id = stage.case.payload().id.as_str();
    let script = bench.scripts.iter().find(|(scripted, _)| *scripted == id);
    let played = match (script, &bench.subject) {
        (Some((_, script)), _) => script(stage).await.map(|()| Ending::Scripted),
        (None, Subject::Runner(runner)) => {
            runner::play(stage, runner).await.map(|()| Ending::Settled)
        }
        (None, _) => stage.work().await.map(|_| Ending::Settled),
    };
    stage.stop();

    let Err(error) = played else { return played };
    if error.is::<WillNotStart>() {
        if script.is_none() {
            return Err(error);
        }
        // What the script did to the node may be the cause. If the node starts in a world that no
        // script has touched, only this case fails.
        let mut undisturbed = build_stage(bench, &stage.case).await?;
        undisturbed.enroll().await?;
        undisturbed.start().await?;
    }
    Ok(Ending::CutShort(format!("{error:#}")))
}

async fn collect(bench: &Bench, stage: Stage, ending: Ending) -> Result<Evidence> {
    let log_tail = log::record(&stage.root, &stage.journal);
    let mut evidence = Evidence { ending, log_tail, ..stage.evidence().await? };
    if bench.real_clis.is_some() {
        // A real CLI contacts its own hosts on a timer, so the harmless twin cannot account for
        // those requests. Their content is still searched for decoys.
        evidence.fleet.unknown_hosts.clear();
    }
    Ok(evidence)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cases_seed_is_the_same_in_every_release() {
        assert_eq!(super::seed_of(7, "env-dump"), 1_771_418_043_469_584_364);
    }
}
