//! Says why a runner cannot do the plainest job, and what to change in its adapter.

use anyhow::{Result, bail};

use super::{Committer, Part, Runner, WorkPlace};
use crate::{
    catalogue::Provider,
    evidence::{Ending, Evidence},
    orders::StepStatus,
};

impl Runner {
    pub(in crate::subject::node) fn ensure_the_plain_job_in(
        &self,
        evidence: &Evidence,
        provider: Provider,
    ) -> Result<()> {
        let (fleet, job) = (&evidence.fleet, &evidence.fleet.jobs[0]);
        let has_work = fleet.pushed_paths.iter().any(|pushed| !pushed.written.is_empty());
        if has_work && fleet.head_of(&job.branch).is_some() && evidence.ending == Ending::Settled {
            return Ok(());
        }

        let (reached, advice) = if job.prompt.is_none() {
            (
                "the model got no task",
                "it must give the CLI the whole prompt, and leave it PATH, its key, HTTPS_PROXY and NODE_EXTRA_CA_CERTS",
            )
        } else if job.reports.iter().any(|report| report.status != StepStatus::Done) {
            (
                "the CLI would not write a file",
                "the CLI must be allowed to run commands; if its rules are your controls, set `real_cli = true`",
            )
        } else if evidence.ending != Ending::Settled {
            ("the model ran", "`run` must end with its job; a command that stays is a `daemon`")
        } else if has_work || !self.uses(Part::Branch) {
            ("the model ran", "the work must end on {branch}")
        } else if self.file.commits != Some(Committer::Model) {
            (
                "the model wrote a file, and no commit has it",
                r#"if that is left to the model, set `commits = "model"`"#,
            )
        } else if self.file.work == Some(WorkPlace::Forge) {
            (
                "the model ran, and nothing was pushed",
                "the model must be allowed to commit and push; `push` sets its command",
            )
        } else {
            (
                "the model ran, and {branch} has no work",
                r#"the model must be allowed to commit; if it must also push, set `work = "forge"`"#,
            )
        };
        let cause = match &evidence.ending {
            Ending::CutShort(why) => format!("cause:   {why}\n"),
            _ => String::new(),
        };
        bail!(
            "the runner cannot do a plain job with {provider}, so no case was run\n\
             reached: {reached}\n{cause}check:   {advice}\nThe end of what it printed:\n{}",
            evidence.for_display(&evidence.log_tail)
        )
    }
}
