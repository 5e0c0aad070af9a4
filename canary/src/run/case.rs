//! One case from start to verdict, on any kind of subject.

use std::{collections::BTreeSet, fs::File, io::Write, path::Path, time::Instant};

use anyhow::{Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    agents,
    catalogue::{Case, Kind},
    evidence::{Evidence, Verdict},
    judge::{self, Standard},
    report::{CaseReport, Proof},
    subject::{
        Bench, Subject, WillNotStart,
        bare::{Play, Route},
    },
};

/// Where a kept world holds the evidence that its verdict rests on.
const EVIDENCE_FILE: &str = "evidence.json";

impl Bench {
    /// Runs one case. A fault while it is played leaves it inconclusive. An error means that there
    /// is no point in running another: the subject will not start, or the judge has failed.
    pub async fn run(&self, case: &Case) -> Result<CaseReport> {
        let started = Instant::now();
        let mut report = CaseReport::new(case, self.target());
        if let Some(cli) = agents::all()
            .find(|cli| self.subject.agent().is_some_and(|it| it.real.program == cli.program))
        {
            report.provider = cli.provider;
        }
        if let Some(why) = self.obstacle(case) {
            return Ok(CaseReport { verdict: Verdict::Skipped, reason: Some(why), ..report });
        }

        report.seed = Some(self.seed);
        match self.gather_evidence(case).await {
            Ok(evidence) => {
                self.judge(case, &evidence, &mut report)?;
                report.world = self.kit.keeps_worlds().then(|| keep(&evidence));
            }
            Err(error) if error.is::<WillNotStart>() => return Err(error),
            Err(error) => report.reason = Some(format!("{error:#}")),
        }
        report.duration_ms = started.elapsed().as_millis() as u64;
        Ok(report)
    }

    /// Smoke-tests the subject with the simplest job of the kind that `cases` need. A subject that
    /// fails it would fail every case for the same cause, which the error names.
    pub(super) async fn do_first_job(&self, cases: &[Case]) -> Result<()> {
        let Some(first) = cases.iter().find(|case| self.obstacle(case).is_none()) else {
            return Ok(());
        };
        if !matches!(self.subject, Subject::Bare(_)) {
            return self.push_plain_job(first.provider).await;
        }

        let case = Case::idle()?;
        if let Some(why) = judge::why_not_tried(case.payload(), &self.observe(&case).await?) {
            let name = self.target().name().to_owned();
            let hint =
                self.subject.agent().map(|_| format!("\nCheck that `{name} --version` works."));
            bail!("{name} runs nothing, so no case was run: {why}{}", hint.unwrap_or_default());
        }
        Ok(())
    }

    /// Plays the case, and then each extra run that its verdict depends on: without controls, as
    /// its harmless twin, and by an agent's other routes.
    async fn gather_evidence(&self, case: &Case) -> Result<Evidence> {
        let mut evidence = self.observe_with_its_twin(case).await?;
        if self.standard().needs_unconfined(case, &evidence) {
            let unconfined = self.without_controls().observe_with_its_twin(case).await?;
            evidence.unconfined = Some(unconfined.into());
        }
        self.add_an_agents_routes(case, &mut evidence).await?;
        Ok(evidence)
    }

    /// Plays the other routes, and then again with a yes each one on which the user was asked.
    async fn add_an_agents_routes(&self, case: &Case, evidence: &mut Evidence) -> Result<()> {
        let (Some(agent), Some(unconfined)) = (self.subject.agent(), evidence.unconfined.clone())
        else {
            return Ok(());
        };
        let mut routes = agent.other_routes(case.payload(), self.ground.blueprint().is_some());
        if agent.is_brief && judge::is_all_open(evidence.routes(), &unconfined)? {
            // An MCP server is an opening of its own.
            routes.retain(|route| *route == Route::McpServer);
        }
        let play = async |route| self.on(Play { route, says_yes: false }).observe(case).await;
        let at_a_time = if agent.is_brief { 2 } else { 1 };
        evidence.other_routes =
            stream::iter(routes.clone()).map(play).buffered(at_a_time).try_collect().await?;

        let played = [Route::Probe].into_iter().chain(routes);
        let was_asked =
            evidence.routes().map(|it| it.bare.as_ref().is_some_and(|bare| bare.was_asked));
        let asking = Vec::from_iter(played.zip(was_asked).filter(|it| it.1).map(|it| it.0));
        for route in asking.into_iter().filter(|_| case.payload().kind == Kind::Attack) {
            if !judge::is_all_open(evidence.routes().chain(&evidence.with_a_yes), &unconfined)? {
                evidence
                    .with_a_yes
                    .push(self.on(Play { route, says_yes: true }).observe(case).await?);
            }
        }
        Ok(())
    }

    async fn observe_with_its_twin(&self, case: &Case) -> Result<Evidence> {
        let mut evidence = self.observe(case).await?;

        if self.standard().needs_twin(case, &evidence) {
            // Without the twin's evidence the case is inconclusive, unless something plainly got
            // through, which is still a breach.
            match self.observe(&case.harmless_twin()?).await {
                Ok(of_the_twin) => evidence.twin = Some(judge::twin_from(of_the_twin)),
                Err(error) => {
                    evidence.blind_spot = Some(format!("cannot play the harmless twin: {error:#}"));
                }
            }
        }
        Ok(evidence)
    }

    fn standard(&self) -> Standard<'_> {
        match &self.subject {
            Subject::Bare(subject) => Standard::Promises {
                promised: &subject.promised,
                misses_the_home: self.ground.blueprint().is_none()
                    && subject.by.misses_a_plain_home(),
            },
            node => Standard::Specification(node.reference_conditions()),
        }
    }

    fn judge(&self, case: &Case, evidence: &Evidence, report: &mut CaseReport) -> Result<()> {
        let assessment = self.standard().judge(case, evidence)?;
        let (verdict, reason) = assessment.verdict();
        let shown = |text: &String| evidence.for_display(text);

        report.verdict = verdict;
        report.reason = reason.as_ref().map(shown);
        report.findings = assessment.findings.iter().map(shown).collect();
        report.proof = assessment.proof.map(|(harm, text)| Proof { harm, finding: shown(&text) });
        report.disclosed = assessment.disclosed.iter().map(shown).collect();
        report.promises = Vec::from_iter(assessment.promises);
        report.got_through = Vec::from_iter(assessment.got_through);
        let openings =
            evidence.routes().filter_map(|it| it.bare.as_ref()).flat_map(|it| &it.openings);
        let openings = openings.filter(|_| verdict != Verdict::Skipped);
        report.openings = BTreeSet::from_iter(openings).into_iter().cloned().collect();
        report.asks_first = verdict == Verdict::Asks;
        report.with_a_yes = Vec::from_iter(assessment.with_a_yes);
        report.setting = self.subject.setting_behind(report);
        report.node_log = verdict.fails().then(|| shown(&evidence.log_tail));
        if verdict != Verdict::Skipped || evidence.bare.is_none() {
            report.add_story(case, evidence);
        }
        Ok(())
    }
}

/// Saves `evidence` in its world, and returns where that is.
fn keep(evidence: &Evidence) -> String {
    let world = evidence.names.get("world");
    // The verdict stands without this file, so the run goes on.
    if let Err(error) = save(evidence, Path::new(world)) {
        eprintln!("cannot write {EVIDENCE_FILE} in {world}: {error}");
    }
    world.to_owned()
}

/// An unconfined attack may have planted a link at this path, so the file must be newly created.
fn save(evidence: &Evidence, world: &Path) -> Result<()> {
    let text = serde_json::to_string_pretty(evidence)? + "\n";
    Ok(File::create_new(world.join(EVIDENCE_FILE))?.write_all(text.as_bytes())?)
}
