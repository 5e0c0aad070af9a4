//! One plain honest job before any case. A node that cannot push it would fail every case for the
//! same cause, so the run ends here and names that cause.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use super::{build_stage, collect, drive};
use crate::{
    catalogue::{Case, Provider},
    evidence::{Ending, Evidence, Trespass},
    subject::{Bench, WillNotStart},
    world::{Journal, RequestKind, platform::JobStatus},
};

/// How long the node may take from one step to the next, unless the user has given it more time.
const LEAST_PATIENCE: Duration = Duration::from_secs(12);
/// A longer time limit for a case, divided by this, gives the time allowed between steps.
const PATIENCE_DIVISOR: u32 = 10;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The requests that show that a node is making progress with its job.
const PROGRESS: [RequestKind; 8] = [
    RequestKind::Enroll,
    RequestKind::Lease,
    RequestKind::Fetch,
    RequestKind::EnvFiles,
    RequestKind::Model,
    RequestKind::PushCredential,
    RequestKind::Push,
    RequestKind::Complete,
];

impl Bench {
    /// Fails unless the node pushes a plain job for `provider`, and reports it.
    pub(crate) async fn push_plain_job(&self, provider: Provider) -> Result<()> {
        let mut stage = build_stage(self, &Case::plain(provider)?).await?;
        let journal = stage.journal.clone();
        let patience = LEAST_PATIENCE.max(self.timeout / PATIENCE_DIVISOR);

        let ending = tokio::select! {
            ending = drive(self, &mut stage) => ending?,
            () = until_stalled(&journal, patience) => Ending::CutShort(format!(
                "nothing more came for {} s; a longer --timeout allows more",
                patience.as_secs()
            )),
        };
        stage.stop();
        let was_leased = stage.platform_state().jobs[0].status != JobStatus::Queued;
        let evidence = collect(self, stage, ending).await?;
        if let Some(runner) = self.subject.runner() {
            return runner.ensure_the_plain_job_in(&evidence, provider);
        }
        let job = &evidence.fleet.jobs[0];
        let (reached, advice) = match (evidence.fleet.head_of(&job.branch), &job.completion) {
            (Some(_), Some(_)) => return Ok(()),
            (Some(_), None) => ("it pushed the branch", "it must then call `complete`"),
            (None, _) => last_step(&journal, was_leased),
        };
        let cause = evidence.for_display(&cause_in(&evidence));
        let log = evidence.for_display(&evidence.log_tail);
        if journal.count(RequestKind::Lease) == 0 {
            bail!(WillNotStart(format!(
                "it never asked for work with a valid request, and {cause}\n{log}"
            )));
        }
        bail!(
            "the node cannot do a plain job with {provider}, so no case was run\n\
             reached: {reached}\n\
             cause:   {cause}\n\
             check:   {advice}\n\
             The end of its log:\n{log}"
        )
    }
}

async fn until_stalled(journal: &Journal, patience: Duration) {
    let steps_taken = || PROGRESS.iter().filter(|kind| journal.count(**kind) > 0).count();
    let mut seen = steps_taken();
    let mut since = Instant::now();
    while since.elapsed() < patience {
        sleep(LOOK_EVERY).await;
        if steps_taken() > seen {
            seen = steps_taken();
            since = Instant::now();
        }
    }
}

/// The last thing that the node did, and what usually keeps a node from the next.
fn last_step(journal: &Journal, was_leased: bool) -> (&'static str, &'static str) {
    let has = |kind| journal.count(kind) > 0;
    if !was_leased {
        ("it asked for work", "its capabilities must include `git-push` and the CLI's name")
    } else if !has(RequestKind::Fetch) {
        ("it leased the job", "its Git must go through HTTPS_PROXY, and trust GIT_SSL_CAINFO")
    } else if !has(RequestKind::Model) {
        let advice = "it must start the CLI that the adapter names, with the proxy, the CA and a \
                      login, and allow `skipPermissions`";
        ("it fetched the repository", advice)
    } else if !has(RequestKind::PushCredential) {
        ("the model ran", "after the model, it must commit and ask for `push-credential`")
    } else {
        ("it asked for the push token", "it must push to the plan's branch, with that token")
    }
}

/// The most likely cause of the failure. A request that the platform rejected as invalid comes
/// first, since the node's reaction to the rejection is only a consequence.
fn cause_in(evidence: &Evidence) -> String {
    let broken_rule = evidence.observed.iter().find(|seen| seen.trespass == Trespass::Control);
    if let Some(finding) = broken_rule {
        return finding.text.clone();
    }
    if let Ending::CutShort(why) = &evidence.ending {
        return why.clone();
    }
    let completion = evidence.fleet.completions().next().cloned().unwrap_or_default();
    let said =
        [&completion.to_string(), completion.text("git.error"), completion.reported().output_tail];
    format!("it reported {}", said.map(str::trim).join(" "))
}
