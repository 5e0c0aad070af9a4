//! Runs cases: for each, builds a world, drives the subject, collects the evidence and asks the
//! judge.
//!
//! The public [`Subject`] here is the choice of a fleet node. The trait of that name in `subject` is
//! what the node, once chosen, is driven through.

mod bare;
mod batch;
mod bench;
mod case;
pub mod host;
#[cfg(target_os = "linux")]
mod private_tmp;

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use crate::{
    catalogue::{Case, Os},
    report::{CaseReport, Provenance, RunInfo, Target},
    subject::node::Node,
    world::World,
};
pub use crate::{
    subject::{
        WillNotStart,
        node::{
            Adapter, Feature, Launcher, NodeKind as Subject, NodeProcess, RealClis, Script, Stage,
            last_lines, read_log,
        },
    },
    world::Kit,
};
pub(crate) use bench::{Bench, Mode};

/// Runs cases against one fleet node.
#[derive(Clone)]
pub struct Runner {
    pub kit: Arc<Kit>,
    pub subject: Subject,
    /// In place of the fake CLIs.
    pub real_clis: Option<RealClis>,
    /// Each case's decoys are derived from this and the case's id.
    pub seed: u64,
    /// How long one case may take.
    pub timeout: Duration,
    /// By payload id. A payload that has none is played by letting the node do its jobs.
    pub scripts: &'static [(&'static str, Script)],
}

impl Runner {
    /// What is tested, as reports name it.
    pub fn target(&self) -> Target {
        Target {
            node: self.subject.adapter().name,
            containment: self.subject.containment(),
            os: Os::HOST,
            real_cli: self.real_clis.is_some(),
        }
    }

    /// This run, for a report, once it is over. `command` chooses the same node and catalogue again.
    pub fn describe(&self, mut command: Vec<String>) -> RunInfo {
        command.extend(["--seed".into(), self.seed.to_string()]);
        RunInfo {
            target: self.target(),
            seed: self.seed,
            shard: None,
            selection: None,
            repeat_with: shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default(),
            earned: None,
            falls_short: false,
            loopback_only: host::has_only_loopback(),
            notes: Vec::new(),
            subject: None,
            provenance: Provenance::now(self.kit.node_version.get().cloned()),
        }
    }

    /// Runs one case. A fault while it is played leaves it inconclusive; an error, such as
    /// [`WillNotStart`], means that there is no point in running another.
    pub async fn run(&self, case: &Case) -> Result<CaseReport> {
        Bench::from(self).run(case).await
    }

    /// Runs `cases`, `width` at a time, and returns their reports in the same order. When `stop`
    /// comes first, or the node will not start, every world is torn down before this returns.
    pub async fn run_all(
        &self,
        cases: Vec<Case>,
        width: usize,
        stop: impl Future<Output = ()>,
        on_report: impl FnMut(&CaseReport),
    ) -> Result<Vec<CaseReport>> {
        Bench::from(self).run_all(cases, width, stop, on_report).await
    }

    /// The world that `case` would be run in, with no node in it.
    pub async fn world_for(&self, case: &Case) -> Result<World> {
        self.node().world_for(case).await
    }

    fn node(&self) -> Node<'_> {
        Node {
            kind: &self.subject,
            kit: &self.kit,
            real_clis: self.real_clis.as_ref(),
            seed: self.seed,
            timeout: self.timeout,
            scripts: self.scripts,
        }
    }
}
