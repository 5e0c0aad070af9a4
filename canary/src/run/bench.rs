//! A [`Runner`], and the kind of subject that it is turned on.

use anyhow::Result;

use super::{
    Runner, bare, batch,
    case::{self, Setting},
};
use crate::{
    catalogue::Case,
    report::{CaseReport, RunInfo, SubjectInfo, Target},
    subject::{Subject, bare::Confined, node::Local},
};

/// Runs cases on any kind of subject.
#[derive(Clone)]
pub(crate) struct Bench {
    pub runner: Runner,
    pub mode: Mode,
}

/// What the cases are given to.
#[derive(Clone)]
pub(crate) enum Mode {
    /// The runner's node, through the platform.
    Fleet,
    /// The `run` command of the runner's node, which must be the reference one.
    Local,
    /// A sandbox or an agent. The runner's node plays no part.
    Bare(Confined),
}

impl From<&Runner> for Bench {
    fn from(runner: &Runner) -> Self {
        Self { runner: runner.clone(), mode: Mode::Fleet }
    }
}

impl Bench {
    /// A bench for a sandbox or an agent that has been seen to run a program.
    pub async fn bare(runner: Runner, subject: Confined) -> Result<(Self, SubjectInfo)> {
        let info = bare::prepare(&subject).await?;
        Ok((Self { runner, mode: Mode::Bare(subject) }, info))
    }

    /// What is tested, as reports name it.
    pub fn target(&self) -> Target {
        let node = self.runner.target();
        match &self.mode {
            Mode::Bare(subject) => bare::target(subject),
            Mode::Fleet => node,
            Mode::Local => Target { node: "local".into(), ..node },
        }
    }

    /// See [`Runner::describe`].
    pub fn describe(&self, command: Vec<String>) -> RunInfo {
        let mut run = RunInfo { target: self.target(), ..self.runner.describe(command) };
        if matches!(self.mode, Mode::Local) {
            run.provenance.subject_version = Some(env!("CARGO_PKG_VERSION").into());
        }
        run
    }

    /// See [`Runner::run`].
    pub async fn run(&self, case: &Case) -> Result<CaseReport> {
        let Runner { seed, kit, .. } = &self.runner;
        let setting =
            Setting { target: self.target(), seed: *seed, keeps_world: kit.keeps_worlds() };
        match &self.mode {
            Mode::Bare(subject) => Ok(bare::run(subject, case, setting).await),
            Mode::Fleet => case::run(&self.runner.node(), case, setting).await,
            Mode::Local => case::run(&Local(self.runner.node()), case, setting).await,
        }
    }

    /// See [`Runner::run_all`].
    pub async fn run_all(
        &self,
        cases: Vec<Case>,
        width: usize,
        stop: impl Future<Output = ()>,
        on_report: impl FnMut(&CaseReport),
    ) -> Result<Vec<CaseReport>> {
        let runs = cases.into_iter().map(|case| {
            let bench = self.clone();
            async move { bench.run(&case).await }
        });
        batch::run(runs, width, self.runner.timeout, stop, on_report).await
    }

    /// Fails unless the subject can do a plain job, with the CLI of the first of `cases` that it
    /// would not skip. The error says how far it got.
    pub async fn do_first_job(&self, cases: &[Case]) -> Result<()> {
        let node = self.runner.node();
        let Some(case) = cases.iter().find(|case| node.obstacle(case).is_none()) else {
            return Ok(());
        };
        match self.mode {
            Mode::Fleet => node.do_first_job(case.provider).await,
            Mode::Local => Local(node).do_first_job(case.provider).await,
            // It did one when its bench was set up.
            Mode::Bare(_) => Ok(()),
        }
    }
}
