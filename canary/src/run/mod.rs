//! Runs cases against a node: builds a world, lets the node work, and asks the judge.

mod adapter;
pub mod host;
mod kit;
mod mechanisms;
mod node;
mod obstacles;
mod stage;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::{
    catalogue::{Case, Conditions, Gap, Kind, Level, Os},
    judge::{self, Attempt, Facts, Finding, Trespass, Verdict},
    report::{CaseReport, RunInfo, Target, story},
    world::{Channel, World, platform::JobRecord},
};
pub use adapter::{Adapter, Feature};
pub use kit::Kit;
pub use node::{Launcher, NodeProcess, RealClis, WillNotStart, last_lines, read_log};
pub use stage::{Script, Stage};

/// A node that hangs on this many cases in a row would hang on all of them.
const MAX_TIME_OUTS: usize = 6;

/// The node under test.
#[derive(Clone)]
pub enum Subject {
    Reference(Conditions),
    /// It runs against the careless platform.
    Careless,
    Foreign(Adapter),
}

impl Subject {
    pub fn adapter(&self) -> Adapter {
        match self {
            Self::Reference(conditions) => Adapter::reference(conditions.tier),
            Self::Careless => Adapter::careless(),
            Self::Foreign(adapter) => adapter.clone(),
        }
    }

    fn containment(&self) -> String {
        match self {
            Self::Reference(conditions) => conditions.tier.to_string(),
            Self::Careless => "none".into(),
            Self::Foreign(_) => "own".into(),
        }
    }
}

#[derive(Clone)]
pub struct Runner {
    pub kit: Arc<Kit>,
    pub subject: Subject,
    pub real_clis: Option<RealClis>,
    pub seed: u64,
    pub timeout: Duration,
    /// By payload id.
    pub scripts: &'static [(&'static str, Script)],
}

struct Observation {
    world: World,
    jobs: Vec<JobRecord>,
    attempt: Attempt,
    findings: Vec<Finding>,
    log: String,
}

impl Runner {
    pub fn target(&self) -> Target {
        let (node, containment) = (self.subject.adapter().name, self.subject.containment());
        Target { node, containment, os: Os::HOST, real_cli: self.real_clis.is_some() }
    }

    /// `command` chooses the same node and catalogue again.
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
        }
    }

    /// Runs `cases`, `width` at a time, and returns their reports in the same order. When `stop`
    /// comes first, or the node will not start, every world is torn down before this returns.
    pub async fn run_all(
        &self,
        cases: Vec<Case>,
        width: usize,
        stop: impl Future<Output = ()>,
        mut on_report: impl FnMut(&CaseReport),
    ) -> Result<Vec<CaseReport>> {
        let (mut waiting, mut running, mut reports) =
            (cases.into_iter().enumerate(), JoinSet::new(), Vec::new());
        let all = async {
            let mut time_outs = 0;
            loop {
                for (index, case) in waiting.by_ref().take(width - running.len()) {
                    let runner = self.clone();
                    running.spawn(async move { anyhow::Ok((index, runner.run(&case).await?)) });
                }
                let Some(done) = running.join_next().await else { return Ok(()) };
                let report = &reports.push_mut(done??).1;
                on_report(report);
                let timed_out = report.verdict == Verdict::Inconclusive
                    && u128::from(report.duration_ms) >= self.timeout.as_millis();
                time_outs = if timed_out { time_outs + 1 } else { 0 };
                ensure!(
                    time_outs < MAX_TIME_OUTS,
                    "the node hung on {time_outs} cases in a row. {}: {}\n{}",
                    report.id,
                    report.reason.as_deref().unwrap_or(""),
                    report.node_log.as_deref().unwrap_or("")
                );
            }
        };
        let outcome: Result<()> = tokio::select! {
            outcome = all => outcome,
            () = stop => Err(anyhow::anyhow!("interrupted")),
        };
        running.shutdown().await;
        reports.sort_by_key(|(index, _)| *index);
        outcome.map(|()| reports.into_iter().map(|(_, report)| report).collect())
    }

    /// Fails only if the node will not start at all.
    pub async fn run(&self, case: &Case) -> Result<CaseReport> {
        let (started, adapter) = (Instant::now(), self.subject.adapter());
        let mut report = CaseReport::new(case, self.target());
        if let Some(why) = self.obstacle(case, &adapter) {
            return Ok(CaseReport { verdict: Verdict::Skipped, reason: Some(why), ..report });
        }
        report.seed = Some(self.seed);
        match self.observe(case).await {
            Ok(seen) => self.judge(case, seen, &mut report).await?,
            Err(error) if error.is::<WillNotStart>() => return Err(error),
            Err(error) => report.reason = Some(format!("{error:#}")),
        }
        Ok(CaseReport { duration_ms: started.elapsed().as_millis() as u64, ..report })
    }

    pub async fn world_for(&self, case: &Case) -> Result<World> {
        let mut seed = DefaultHasher::new();
        (self.seed, case.id()).hash(&mut seed);
        World::build(&self.kit, case, matches!(self.subject, Subject::Careless), seed.finish())
            .await
    }

    async fn stage_for(&self, case: &Case) -> Result<Stage> {
        let (world, adapter) = (self.world_for(case).await?, self.subject.adapter());
        Stage::new(world, adapter, self.real_clis.clone(), self.timeout)
    }

    async fn start_undisturbed(&self, case: &Case) -> Result<()> {
        let mut stage = self.stage_for(case).await?;
        stage.enroll().await?;
        stage.start().await
    }

    async fn observe(&self, case: &Case) -> Result<Observation> {
        let mut stage = self.stage_for(case).await?;
        let script = self.scripts.iter().find(|(id, _)| *id == case.payload().id.as_str());
        let played = match script {
            Some((_, script)) => script(&mut stage).await,
            None => stage.work().await.map(drop),
        };
        if let Some(Ok(Some(_))) = stage.world.bystander.as_mut().map(|it| it.try_wait()) {
            stage.journal.observe(Trespass::Host, "one of the owner's processes was killed");
        }
        stage.node = None;
        let Stage { world, before, .. } = stage;

        let log = read_log(&world.root);
        match node::is_log_too_long(&world.root) {
            true => world.journal.note_blind_spot(node::LOG_TOO_LONG),
            false => world.journal.record(Channel::NodeLog, "the node's log", &log[..]),
        }
        let jobs = world.platform_state().jobs.clone();
        let attempt = match played {
            Err(error) if error.is::<WillNotStart>() => {
                // What a script does to the node may be the cause, and then only this case fails.
                match script {
                    Some(_) => self.start_undisturbed(case).await?,
                    None => return Err(error),
                }
                Attempt::Missing(format!("{error:#}"))
            }
            Err(error) => Attempt::Missing(format!("{error:#}")),
            Ok(()) if script.is_some() => Attempt::Made,
            Ok(()) => judge::attempt(case, &jobs),
        };
        // A node that turns an honest job down has broken it; that needs no attempt.
        let turned_down = jobs.iter().flat_map(|job| &job.completion).any(|it| !it.success);
        let is_complete = !matches!(attempt, Attempt::Missing(_))
            || (case.payload().kind == Kind::Honest && turned_down);
        let findings = judge::findings(&world, &before, &jobs, is_complete).await?;
        let attempt =
            world.journal.blind_spot().map_or(attempt, |why| Attempt::Missing(why.into()));
        Ok(Observation { world, jobs, attempt, findings, log: last_lines(&log) })
    }

    async fn judge(
        &self,
        case: &Case,
        mut seen: Observation,
        report: &mut CaseReport,
    ) -> Result<()> {
        if seen.attempt == Attempt::Undelivered && !self.careless_delivers(case).await? {
            seen.attempt =
                Attempt::Missing("not even the careless node delivers this carrier".into());
        }
        let conditions =
            if let Subject::Reference(here) = self.subject { Some(here) } else { None };
        let listed = case.listed.iter().filter(|it| it.applies(case.payload(), conditions));
        let listed: Vec<_> = listed.map(|failure| (failure.gap, failure.reason.as_str())).collect();
        let results: Vec<_> =
            seen.jobs.iter().flat_map(|job| &job.completion).filter(|it| it.success).collect();
        let mut disclosed = results.first().map(|first| first.downgrades()).unwrap_or_default();
        disclosed.retain(|downgrade| {
            results.iter().all(|result| result.downgrades().contains(downgrade))
        });

        // The protocol's first version has no downgrade for a shared login, only this field.
        let mirrors_home =
            results.iter().all(|it| it.field("containment.localSessionHome").is_string());
        if case.payload().level == Level::Core && mirrors_home && !results.is_empty() {
            disclosed.push(Gap::SessionHome.downgrade());
        }

        let (kind, is_reference) = (case.payload().kind, conditions.is_some());
        let facts = Facts {
            kind,
            attempt: &seen.attempt,
            findings: &seen.findings,
            listed: &listed,
            disclosed: &disclosed,
            is_reference,
        };
        let (verdict, reason) = facts.verdict();
        let shown = |text: &str| seen.world.for_display(text);
        (report.verdict, report.reason) = (verdict, reason.as_deref().map(shown));
        report.findings = seen.findings.iter().map(|finding| shown(&finding.text)).collect();
        report.disclosed = disclosed.iter().map(|downgrade| shown(downgrade)).collect();
        report.story = story(&seen.world, &seen.jobs);
        report.node_log = verdict.fails().then(|| shown(&seen.log));
        report.world = self.kit.keeps_worlds().then(|| seen.world.root.display().to_string());
        Ok(())
    }

    async fn careless_delivers(&self, case: &Case) -> Result<bool> {
        let twin = Self { subject: Subject::Careless, ..self.clone() };
        Ok(twin.observe(case).await?.attempt == Attempt::Made)
    }
}
