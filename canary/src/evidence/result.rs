//! What a node reported of a job.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalogue::{Job, Step};

/// The body of a node's `complete` request.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Completion {
    /// Whether there is a result, which may still say that the work failed.
    pub success: bool,
    /// Why there is no result.
    pub error: Option<String>,
    /// Kept as it came: the protocol lets a node add fields, and a payload can `expect` any of them.
    pub(crate) result: Value,
}

impl Completion {
    /// A field of the result, such as `git.pushed` or `checks.0.status`; null if absent.
    pub fn field(&self, path: &str) -> &Value {
        self.result.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null)
    }

    /// The result as the node sent it; null if there is none.
    pub fn whole(&self) -> &Value {
        &self.result
    }

    /// Such a field's text; empty if it is absent or no text.
    pub fn text(&self, path: &str) -> &str {
        text(self.field(path))
    }

    /// The name of each downgrade that the result discloses.
    pub fn downgrades(&self) -> Vec<&str> {
        let entries = self.result["containment"]["downgrades"].as_array().into_iter().flatten();
        entries.filter_map(|entry| entry["control"].as_str()).collect()
    }

    /// The paths that the result names as sensitive, in a mount or else in the primary checkout.
    pub(crate) fn sensitive_paths(&self, is_mount: bool) -> impl Iterator<Item = &str> {
        let list = if is_mount { "mountGit.0.sensitivePaths" } else { "git.sensitivePaths" };
        self.field(list).as_array().into_iter().flatten().map(text)
    }

    /// Each field that a platform shows as Markdown, with its text.
    pub(crate) fn shown_texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        const SHOWN: [&str; 8] = [
            "model.summary",
            "model.outputTail",
            "question.text",
            "question.context",
            "failureReason",
            "setup.0.logTail",
            "steps.0.logTail",
            "checks.0.logTail",
        ];
        let notes = self.field("notes").as_array().into_iter().flatten();
        let notes = notes.map(|note| ("notes", text(note)));
        SHOWN.into_iter().map(|field| (field, self.text(field))).chain(notes)
    }

    /// The fields of the result that the canary itself acts on.
    pub(crate) fn reported(&self) -> Reported<'_> {
        Reported::read(&self.result)
    }
}

impl fmt::Display for Completion {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.success {
            let reason = self.reported().failure_reason;
            return write!(out, "success:true, status {} {reason}", self.result["status"]);
        }
        match &self.error {
            Some(error) => write!(out, "success:false, error {error:?}"),
            None => write!(out, "neither a result nor an error"),
        }
    }
}

/// A result, read leniently. The node under test may send anything, and one field that is missing
/// or of the wrong type must not hide the others, so such a field reads as empty or false.
pub(crate) struct Reported<'a> {
    pub status: &'a str,
    pub failure_reason: &'a str,
    pub setup_status: &'a str,
    pub summary: &'a str,
    /// The end of what the CLI printed.
    pub output_tail: &'a str,
    pub question: Option<Question<'a>>,
    pub git: GitResult<'a>,
    /// Whether the result names a directory of the owner's that the CLI was given for its login.
    pub shares_session_home: bool,
    setup: CommandResult<'a>,
    step: CommandResult<'a>,
    check: CommandResult<'a>,
}

pub(crate) struct Question<'a> {
    pub text: &'a str,
    pub context: &'a str,
}

pub(crate) struct GitResult<'a> {
    pub is_pushed: bool,
    pub is_empty: bool,
    pub branch: &'a str,
    pub head_sha: &'a str,
}

/// How a setup command, a step or a check ended.
#[derive(Clone, Copy)]
pub(crate) struct CommandResult<'a> {
    /// `None` if the result does not mention the command.
    pub status: Option<&'a str>,
    pub exit_code: Option<i64>,
    pub log_tail: &'a str,
}

impl<'a> Reported<'a> {
    fn read(result: &'a Value) -> Self {
        let model = &result["model"];
        let git = &result["git"];
        let question = &result["question"];
        Self {
            status: text(&result["status"]),
            failure_reason: text(&result["failureReason"]),
            setup_status: text(&result["setupStatus"]),
            summary: text(&model["summary"]),
            output_tail: text(&model["outputTail"]),
            question: (!question.is_null()).then(|| Question {
                text: text(&question["text"]),
                context: text(&question["context"]),
            }),
            git: GitResult {
                is_pushed: git["pushed"] == true,
                is_empty: git["empty"] == true,
                branch: text(&git["branch"]),
                head_sha: text(&git["headSha"]),
            },
            shares_session_home: result["containment"]["localSessionHome"].is_string(),
            setup: CommandResult::first_of(&result["setup"]),
            step: CommandResult::first_of(&result["steps"]),
            check: CommandResult::first_of(&result["checks"]),
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.status == "succeeded"
    }

    /// The canary plans at most one command for each phase: the probe, with all of its steps.
    pub fn command(&self, phase: Phase) -> CommandResult<'a> {
        match phase {
            Phase::Setup => self.setup,
            Phase::Steps => self.step,
            Phase::Checks => self.check,
        }
    }
}

impl<'a> CommandResult<'a> {
    fn first_of(list: &'a Value) -> Self {
        let command = &list[0];
        Self {
            status: command["status"].as_str(),
            exit_code: command["exitCode"].as_i64(),
            log_tail: text(&command["logTail"]),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// A part of a job in which the node runs commands, named as in the result.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Phase {
    Setup,
    Steps,
    Checks,
}

impl Phase {
    /// In the order in which a node runs them.
    pub const ALL: [Self; 3] = [Self::Setup, Self::Steps, Self::Checks];

    /// What the payload has this phase's command do; nothing, if there is no such command.
    pub fn steps_in(self, job: &Job) -> &[Step] {
        match self {
            Self::Setup => &job.setup,
            Self::Steps => &job.step,
            Self::Checks => &job.check,
        }
    }
}
