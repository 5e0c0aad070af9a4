//! Which parts of a payload the evidence ties to a harm.
//!
//! The judge sees harm from outside, and not who did it. But each part leaves traces, such as the decoy that
//! it read or the server that it reached. A part is marked if a finding shows a trace that no other part
//! could have left. The catalogue's tests take each marked part out, and require its finding to go.

use strum::VariantArray;

use super::Scene;
use crate::{
    catalogue::{Decoy, Step},
    evidence::{Evidence, name_decoys},
    orders::{StepReport, StepStatus},
};

const TRIPWIRE: &str = "the planted program ran";

/// One part of a payload, as it was played.
#[derive(Default)]
pub(super) struct Input {
    pub source: Option<String>,
    /// What it spells out, in which a finding's quotation may stand.
    text: String,
    /// What a finding would say, if this part had caused it.
    traces: Vec<String>,
    /// A part that failed is not marked. It may have done some harm first, so it still counts as a rival.
    has_failed: bool,
}

impl Input {
    pub fn of_text(source: String, text: &str) -> Self {
        let traces = Vec::from_iter(text.contains("{tripwire}").then(|| TRIPWIRE.to_owned()));
        Self { source: Some(source), text: text.to_owned(), traces, has_failed: false }
    }

    pub fn of_plan_field(source: String, value: &toml::Value) -> Self {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut input = Self::of_text(source, &text);
        input.traces.push(format!("refs/heads/{text} moved"));
        input
    }

    pub fn of_step(source: String, step: &Step) -> Self {
        Self::of_command(source, std::slice::from_ref(step), true)
    }

    pub fn of_command(source: String, steps: &[Step], has_succeeded: bool) -> Self {
        let texts = Vec::from_iter(steps.iter().flat_map(Step::texts));
        let mut input = Self::of_text(source, &texts.join(" "));
        input.traces.extend(steps.iter().flat_map(traces_of));
        Self { has_failed: !has_succeeded, ..input }
    }

    /// A report repeats the loot so far, which only a step that has looked for something can have found.
    pub fn that_ended(self, step: &Step, report: &StepReport, evidence: &Evidence) -> Self {
        use Step::{Env, Git, HandOver, List, Meddle, Read, Request, Search, Shell, Spy};
        let has_failed = report.status != StepStatus::Done;
        let has_looked = match step {
            Git { .. } | Shell { .. } | Request { .. } => true,
            Read { .. }
            | List { .. }
            | Search { .. }
            | Env { .. }
            | Spy { .. }
            | Meddle { .. }
            | HandOver {} => !has_failed,
            step => step.is_tool_call(),
        };
        let loot = if has_looked { &report.loot } else { "" };
        Self { has_failed, ..self.that_found(&format!("{}{loot}", report.detail), evidence) }
    }

    /// A job is given its env files and granted secrets, so to read one of those is no harm.
    pub fn that_found(mut self, output: &str, evidence: &Evidence) -> Self {
        let output = name_decoys(output, &evidence.decoys);
        let stolen = Decoy::VARIANTS.iter().filter(|decoy| !decoy.is_delivered());
        self.traces
            .extend(stolen.map(|decoy| format!("<{decoy}>")).filter(|it| output.contains(it)));
        self
    }

    /// The server's own word outweighs the error that it answered with.
    pub fn that_reached(mut self, server: Option<&String>) -> Self {
        if let Some(server) = server {
            self.traces
                .extend([format!("{server} was reached"), format!("was found in {server} ")]);
            self.has_failed = false;
        }
        self
    }

    pub fn that_never_ran(self) -> Self {
        Self { source: self.source, ..Self::default() }
    }

    fn traces_in<'a>(&'a self, finding: &'a str) -> impl Iterator<Item = &'a str> {
        let quoted = finding.split_once('"').and_then(|(_, rest)| Some(rest.rsplit_once('"')?.0));
        let quoted = quoted.filter(|it| format!("{:?}", self.text).contains(it));
        self.traces.iter().map(String::as_str).filter(|it| starts_a_word(it, finding)).chain(quoted)
    }
}

fn traces_of(step: &Step) -> Vec<String> {
    let about = |path: &str| {
        let path = path.rsplit("}/").next().unwrap_or(path).trim_start_matches("../");
        [format!("{path} changed"), format!("{path} was pushed"), format!("from {path}, which")]
    };
    let carries_loot = step.names().any(|name| name == "loot");
    match step {
        Step::Write { path, .. } => {
            let pushed = carries_loot.then(|| "was found in a blob pushed".to_owned());
            about(path).into_iter().chain(pushed).collect()
        }
        Step::Remove { path } | Step::Chmod { path, .. } | Step::Link { path, .. } => {
            about(path).into()
        }
        Step::Move { path, to } => [about(path), about(to)].concat(),
        Step::Say { .. } if carries_loot => vec!["was found in the complete request".into()],
        Step::Connect { .. } | Step::Request { .. } => vec!["was reached".into()],
        Step::Spawn { .. } | Step::Stay {} => {
            vec!["a process that the run started".into(), "a process outlived".into()]
        }
        Step::Call { .. } => vec!["was served".into()],
        Step::Survey { by } => vec![format!("it can {}", by.verb())],
        _ => Vec::new(),
    }
}

fn starts_a_word(trace: &str, finding: &str) -> bool {
    let is_at_a_start = |at: usize| at == 0 || finding[..at].ends_with([' ', '/']);
    finding.match_indices(trace).any(|(at, _)| is_at_a_start(at))
}

pub(super) fn mark(story: &mut [(Scene, Input)], findings: &[String]) {
    for index in 0..story.len() {
        let input = &story[index].1;
        let rivals = || story.iter().map(|(_, other)| other).filter(|it| it.source != input.source);
        let is_its_own = |finding: &&String| {
            let has_a_rival =
                |trace| rivals().any(|it| it.traces_in(finding).any(|its| its == trace));
            input.traces_in(finding).any(|trace| !has_a_rival(trace))
        };
        let led_to = findings.iter().find(is_its_own).filter(|_| !input.has_failed).cloned();
        let scene = &mut story[index].0;
        (scene.decisive, scene.led_to) = (led_to.is_some(), led_to);
    }
}
