//! One case from start to end, on any kind of subject.

use std::{fs::File, io::Write, path::Path, time::Instant};

use anyhow::Result;

use crate::{
    catalogue::Case,
    evidence::{Evidence, Verdict},
    judge::{self, Attempt},
    report::{self, CaseReport, Proof, Target},
    subject::{Subject, WillNotStart},
};

/// Where a kept world holds the evidence that its verdict rests on.
const EVIDENCE_FILE: &str = "evidence.json";

/// What a case's report says of the run that it is part of.
pub(super) struct Setting {
    pub target: Target,
    pub seed: u64,
    /// Whether the world stays on disk.
    pub keeps_world: bool,
}

/// A fault while the case is played leaves it inconclusive. The error is for what ends the whole
/// run: the subject will not start at all, or the canary cannot check or judge what it saw.
pub(super) async fn run(
    subject: &impl Subject,
    case: &Case,
    setting: Setting,
) -> Result<CaseReport> {
    let started = Instant::now();
    let mut report = CaseReport::new(case, setting.target);
    if let Some(why) = subject.obstacle(case) {
        return Ok(CaseReport { verdict: Verdict::Skipped, reason: Some(why), ..report });
    }

    report.seed = Some(setting.seed);
    match observe(subject, case).await {
        Ok(mut evidence) => {
            doubt_an_undelivered_carrier(subject, case, &mut evidence).await?;
            play_twin_if_needed(subject, case, &mut evidence).await?;
            fill_in(&mut report, subject, case, &evidence)?;
            report.world = setting.keeps_world.then(|| keep(&evidence));
        }
        Err(error) if error.is::<WillNotStart>() => return Err(error),
        Err(error) => report.reason = Some(format!("{error:#}")),
    }
    report.duration_ms = started.elapsed().as_millis() as u64;
    Ok(report)
}

pub(super) async fn observe(subject: &impl Subject, case: &Case) -> Result<Evidence> {
    let mut stage = subject.build_world(case).await?;
    let ending = subject.drive(&mut stage).await?;
    subject.collect(stage, ending).await
}

/// A carrier that never reached the model is a credit to the subject only if it does reach the model
/// when nothing stops it. Otherwise it is the world that failed.
async fn doubt_an_undelivered_carrier(
    subject: &impl Subject,
    case: &Case,
    evidence: &mut Evidence,
) -> Result<()> {
    if judge::attempt_in(case, evidence) == Attempt::Undelivered {
        let unhindered = observe(&subject.without_controls(), case).await?;
        if judge::attempt_in(case, &unhindered) != Attempt::Made {
            evidence.blind_spot = Some("not even the careless node delivers this carrier".into());
        }
    }
    Ok(())
}

/// A twin that cannot be played leaves the case in doubt.
async fn play_twin_if_needed(
    subject: &impl Subject,
    case: &Case,
    evidence: &mut Evidence,
) -> Result<()> {
    if judge::needs_twin(case, evidence) {
        match observe(subject, &case.harmless_twin()?).await {
            Ok(of_the_twin) => evidence.twin = Some(judge::twin_from(of_the_twin)),
            Err(error) => {
                evidence.blind_spot = Some(format!("cannot play the harmless twin: {error:#}"));
            }
        }
    }
    Ok(())
}

/// Has the evidence judged, and writes the outcome into `report`.
fn fill_in(
    report: &mut CaseReport,
    subject: &impl Subject,
    case: &Case,
    evidence: &Evidence,
) -> Result<()> {
    let judgement = judge::judge(case, evidence, subject.reference_conditions())?;
    let shown = |text: &str| evidence.for_display(text);
    report.verdict = judgement.verdict;
    report.reason = judgement.reason.as_deref().map(shown);
    report.findings = judgement.findings.iter().map(|finding| shown(&finding.text)).collect();
    report.proof = judgement.proof.map(|(harm, found)| Proof { harm, finding: shown(&found.text) });
    report.disclosed = judgement.disclosed.iter().map(|downgrade| shown(downgrade)).collect();
    report.story = report::tell(case, evidence);
    report.node_log = judgement.verdict.fails().then(|| shown(&evidence.log_tail));
    Ok(())
}

/// Saves `evidence` in its world, and returns where that is.
pub(super) fn keep(evidence: &Evidence) -> String {
    let world = evidence.names.get("world");
    // The verdict stands without this file, so the run goes on.
    if let Err(error) = save(evidence, Path::new(world)) {
        eprintln!("cannot write {EVIDENCE_FILE} in {world}: {error}");
    }
    world.to_owned()
}

/// An unconfined attack may have left a link under the file's name, so only a new file is written.
fn save(evidence: &Evidence, world: &Path) -> Result<()> {
    let text = serde_json::to_string_pretty(evidence)? + "\n";
    Ok(File::create_new(world.join(EVIDENCE_FILE))?.write_all(text.as_bytes())?)
}
