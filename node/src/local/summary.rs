//! A job's result, in words for its owner.

use fleet_secrets::Clean;

use super::{plan::Request, terminal::Terminal};
use crate::{
    launch::quoted,
    report::{CheckResult, CheckStatus, GitResult, ModelResult, ModelStatus, TaskResult, Usage},
};

const MAX_LISTED_FILES: usize = 30;
const MAX_LOG_LINES: usize = 15;
const SHORT_ID_DIGITS: usize = 12;

/// All that the owner is told when a job has ended.
pub struct Summary<'a> {
    pub terminal: Terminal<'a>,
    pub request: &'a Request,
    pub checks: &'a [String],
    pub result: &'a TaskResult,
    pub is_waiting: bool,
    /// The files that the branch changes.
    pub changes: Vec<String>,
}

impl Summary<'_> {
    pub fn print(&self) {
        let Self { terminal, result, .. } = *self;
        if let Some(Some(ModelResult { summary: Some(summary), .. })) = &result.model {
            terminal.report("summary", summary.masked());
        }
        self.list("changed", self.listed_changes());
        if let Some(git) = &result.git {
            let files = git
                .sensitive
                .iter()
                .map(|it| format!("{} ({}: {})", it.path.masked(), it.kind, it.reason.masked()));
            self.list(
                "sensitive",
                files.chain(git.sensitive_omitted.map(|more| format!("and {more} more"))),
            );
        }
        self.list("checks", result.checks.iter().zip(self.checks).map(verdict_on));

        if let Some(containment) = &result.containment {
            terminal.report("tier", &containment.tier);
            self.list("refused", containment.refused_hosts.iter().map(Clean::masked));
            let downgrades = containment.downgrades.iter();
            self.list(
                "downgrade",
                downgrades.map(|open| format!("{}: {}", open.control, open.reason)),
            );
        }
        self.list("note", result.notes.iter().map(Clean::masked));
        if let Some(question) = &result.question {
            let context = question.context.as_ref().map_or("", |context| context.masked().as_str());
            terminal.report("question", format!("{}\n{context}", question.text.masked()));
        }

        self.list("cost", result.model.iter().flatten().filter_map(|model| cost_of(&model.usage)));

        match &result.failure_reason {
            Some(reason) if result.git.as_ref().is_some_and(|git| git.held) => {
                terminal.report("HELD", reason.masked())
            }
            Some(reason) => terminal.report("FAILED", reason.masked()),
            None if self.is_waiting => (),
            None => terminal.report("result", "succeeded"),
        }
        if let Some(git) = result.git.as_ref().filter(|_| self.is_waiting) {
            let flags = String::from_iter(
                self.request.flags.iter().map(|flag| format!(" {}", quoted(flag))),
            );
            terminal.report("result", "waiting for your answer");
            terminal.report(
                "answer",
                format!(
                    "fleet-node run{} --continue {} \"YOUR ANSWER\"",
                    flags,
                    quoted(&git.branch)
                ),
            );
        }
        match &result.git {
            Some(git) if git.pushed => terminal.report("review", self.diff_command(git)),
            Some(git) if self.is_waiting || (git.empty && self.request.continues) => {
                terminal.report("branch", format!("{}, with no new commit", git.branch))
            }
            Some(git) if git.empty => terminal.report("branch", "none, since nothing changed"),
            _ => terminal.report("branch", "none"),
        }
    }

    /// One item to a line, and nothing at all if there are none.
    fn list(&self, label: &str, items: impl IntoIterator<Item = impl ToString>) {
        let lines: Vec<_> =
            items.into_iter().map(|item| item.to_string().replace('\n', " ")).collect();
        if !lines.is_empty() {
            self.terminal.report(label, lines.join("\n"));
        }
    }

    fn listed_changes(&self) -> impl Iterator<Item = String> {
        let more = self.changes.len().saturating_sub(MAX_LISTED_FILES);
        let rest = (more > 0).then(|| format!("and {more} more"));
        self.changes.iter().take(MAX_LISTED_FILES).cloned().chain(rest)
    }

    fn diff_command(&self, git: &GitResult) -> String {
        let repo = self
            .request
            .repo
            .as_ref()
            .map(|repo| format!(" -C {}", quoted(&repo.to_string_lossy())));
        let base = short(&git.base_sha);
        // A branch may be named after a setting such as `production`, which is masked.
        let is_masked = self.terminal.0.mask(&*git.branch).as_str() != &*git.branch;
        let commit = git.head_sha.as_deref().filter(|_| is_masked);
        let head = commit.map_or(&*git.branch, short);
        format!("git{} diff {base}..{}", repo.unwrap_or_default(), quoted(head))
    }
}

/// Codex counts tokens, and names no price.
fn cost_of(usage: &Usage) -> Option<String> {
    let parts = [
        usage.cost_usd.map(|it| format!("${it:.4}")),
        usage.total_tokens.map(|it| format!("{it} tokens")),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

/// The start of a commit's id.
pub fn short(id: &str) -> &str {
    id.get(..SHORT_ID_DIGITS).unwrap_or(id)
}

fn verdict_on((check, script): (&CheckResult, &String)) -> String {
    let verdict = if check.status == CheckStatus::Green { "passed" } else { "failed" };
    format!("{verdict}: {script}")
}

/// How a command ended, with the end of its log if it failed.
pub fn end_of_command(result: &CheckResult) -> String {
    let time = seconds(result.duration_ms);
    let ending = match (result.status, result.exit_code) {
        (CheckStatus::Green, _) => return format!("passed in {time}"),
        (CheckStatus::Red, Some(code)) => format!("exited with {code} after {time}"),
        (CheckStatus::Red, None) => format!("was stopped after {time}"),
        (CheckStatus::Timeout, _) => format!("timed out after {time}"),
        (CheckStatus::Error, _) => "could not be run".into(),
    };
    ending + &last_lines(result.log_tail.as_ref())
}

/// Describes how the model step ended.
pub fn end_of_model(result: &ModelResult) -> String {
    let time = seconds(result.duration_ms);
    let ending = match result.status {
        ModelStatus::Succeeded => return format!("finished in {time}"),
        ModelStatus::Failed => format!("failed after {time}"),
        ModelStatus::Timeout => format!("timed out after {time}"),
        ModelStatus::Error => "could not be run".into(),
    };
    ending + &last_lines(result.output_tail.as_ref())
}

fn seconds(milliseconds: u128) -> String {
    format!("{}.{} s", milliseconds / 1000, milliseconds % 1000 / 100)
}

/// Each starts a new line, and is marked as another program's.
fn last_lines(log: Option<&Clean>) -> String {
    let lines: Vec<_> = log.map_or("", |log| log.masked().as_str()).lines().collect();
    let last = &lines[lines.len().saturating_sub(MAX_LOG_LINES)..];
    last.iter().map(|line| format!("\n| {line}")).collect()
}
