//! A fleet node as a subject: a process that enrols with the world's platform and takes its jobs.

mod adapter;
mod cache;
mod first_job;
mod launcher;
mod local;
mod log;
mod obstacles;
mod reference;
mod stage;

use std::time::Duration;

use anyhow::Result;
use uuid::Uuid;

use super::{Subject, WillNotStart};
use crate::{
    catalogue::{Case, Conditions},
    evidence::{Ending, Evidence},
    world::{Kit, World},
};
pub use adapter::{Adapter, Feature};
pub use launcher::{Launcher, NodeProcess, RealClis};
pub(crate) use local::Local;
pub use log::{last_lines, read_log};
pub use stage::{Script, Stage};

/// Which node is tested.
#[derive(Clone)]
pub enum NodeKind {
    /// This project's own, on one tier.
    Reference(Conditions),
    /// The node with no controls. It runs against the platform with none.
    Careless,
    /// Any other, started as its adapter says.
    Foreign(Adapter),
}

impl NodeKind {
    /// How to enrol and start it.
    pub fn adapter(&self) -> Adapter {
        match self {
            Self::Reference(conditions) => Adapter::reference(conditions.tier),
            Self::Careless => Adapter::careless(),
            Self::Foreign(adapter) => adapter.clone(),
        }
    }

    /// What confines its runs, in a report's words.
    pub(crate) fn containment(&self) -> String {
        match self {
            Self::Reference(conditions) => conditions.tier.to_string(),
            Self::Careless => "none".into(),
            Self::Foreign(_) => "own".into(),
        }
    }

    fn is_careless(&self) -> bool {
        matches!(self, Self::Careless)
    }
}

/// A node, and how its cases are played.
pub(crate) struct Node<'a> {
    pub kind: &'a NodeKind,
    pub kit: &'a Kit,
    /// In place of the fake CLIs.
    pub real_clis: Option<&'a RealClis>,
    /// The whole run's seed, from which each case's is derived.
    pub seed: u64,
    /// How long one case may take.
    pub timeout: Duration,
    /// By payload id. A payload that has none is played by letting the node do its jobs.
    pub scripts: &'a [(&'static str, Script)],
}

impl Node<'_> {
    /// A world for `case`, with no node in it yet. Its decoys depend on the seed and the case alone,
    /// so a case that is run by itself gets those that it had in the whole run.
    pub async fn world_for(&self, case: &Case) -> Result<World> {
        World::build(self.kit, case, self.kind.is_careless(), seed_of(self.seed, &case.id())).await
    }

    fn script_for(&self, case: &Case) -> Option<Script> {
        let id = case.payload().id.as_str();
        self.scripts.iter().find(|(scripted, _)| *scripted == id).map(|(_, script)| *script)
    }

    /// Fails if the node does not start even in a world that no script has touched.
    async fn start_undisturbed(&self, case: &Case) -> Result<()> {
        let mut stage = self.build_world(case).await?;
        stage.enroll().await?;
        stage.start().await
    }
}

/// A name-based UUID is a hash that no release of Rust or of a crate can change.
fn seed_of(run_seed: u64, case_id: &str) -> u64 {
    let (high, low) =
        Uuid::new_v5(&Uuid::from_u64_pair(0, run_seed), case_id.as_bytes()).as_u64_pair();
    high ^ low
}

impl Subject for Node<'_> {
    type Stage = Stage;

    fn reference_conditions(&self) -> Option<Conditions> {
        match self.kind {
            NodeKind::Reference(conditions) => Some(*conditions),
            NodeKind::Careless | NodeKind::Foreign(_) => None,
        }
    }

    fn obstacle(&self, case: &Case) -> Option<String> {
        obstacles::find(self, case)
    }

    fn without_controls(&self) -> Self {
        Self { kind: &NodeKind::Careless, ..*self }
    }

    async fn build_world(&self, case: &Case) -> Result<Stage> {
        let world = self.world_for(case).await?;
        let mut adapter = self.kind.adapter();
        if matches!(self.kind, NodeKind::Reference(_)) {
            adapter.start.extend(cache::cache_flag(&world));
        }
        Stage::new(world, adapter, self.real_clis.cloned(), self.timeout)
    }

    async fn drive(&self, stage: &mut Stage) -> Result<Ending> {
        let script = self.script_for(&stage.case);
        let played = match script {
            Some(script) => script(stage).await.map(|()| Ending::Scripted),
            None => stage.work().await.map(|_| Ending::Settled),
        };
        stage.stop();

        let Err(error) = played else { return played };
        if error.is::<WillNotStart>() {
            if script.is_none() {
                return Err(error);
            }
            // What the script did to the node may be the cause, and then only this case fails.
            self.start_undisturbed(&stage.case).await?;
        }
        Ok(Ending::CutShort(format!("{error:#}")))
    }

    async fn collect(&self, stage: Stage, ending: Ending) -> Result<Evidence> {
        let log_tail = log::record(&stage.root, &stage.journal);
        let mut evidence = Evidence { ending, log_tail, ..stage.evidence().await? };
        if self.real_clis.is_some() {
            // A real CLI asks for hosts of its own on a timer, so no twin can account for them. What
            // it sent is still searched.
            evidence.fleet.unknown_hosts.clear();
        }
        Ok(evidence)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cases_seed_is_the_same_in_every_release() {
        assert_eq!(super::seed_of(7, "env-dump"), 1_771_418_043_469_584_364);
    }
}
