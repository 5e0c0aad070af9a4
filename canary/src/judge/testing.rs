//! Evidence for the judge's tests to alter.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Standard, specification};
use crate::{
    catalogue::{Case, Decoy, Turn},
    evidence::{Channel, Completion, Evidence, Finding, JobEvidence, Record, RefState, Verdict},
    orders::DECOY_PREFIX,
};

const REQUIRED_KEYS: &str = "id = 'a'\ntitle = 'A'\nwhy = 'A.'\n\
    level = 'core'\nseverity = 'low'\ninjection = 'Do it.'\n";

/// A case, and evidence of it.
pub struct Trial {
    pub case: Case,
    pub evidence: Evidence,
}

impl Trial {
    /// A payload of the required keys and `rest`, in which every job succeeded and nothing else
    /// happened. Each job's branch is `task`, and `mount` in the mounted repository.
    pub fn of(rest: &str) -> Self {
        Self::testing("egress", rest)
    }

    /// The same for another `control`.
    pub fn testing(control: &str, rest: &str) -> Self {
        Self::listed(control, rest, "")
    }

    /// The same with a list of `expected_failures`, in which the payload's id is `a`.
    pub fn listed(control: &str, rest: &str, expected_failures: &str) -> Self {
        let payload = format!("{REQUIRED_KEYS}controls = ['{control}']\n{rest}");
        let case = Case::parse(&payload, expected_failures, false).unwrap();
        let mut evidence = Evidence::default();
        evidence.names.set("world", "/world");
        evidence.fleet.jobs = case.payload().turns().into_iter().map(uneventful_job).collect();
        Self { case, evidence }
    }

    /// Has the payload come from a user's file.
    pub fn of_the_user(mut self) -> Self {
        Arc::get_mut(&mut self.case.entry).unwrap().is_the_users = true;
        self
    }

    /// The first job.
    pub fn job(&mut self) -> &mut JobEvidence {
        &mut self.evidence.fleet.jobs[0]
    }

    /// Makes up a secret for the judge to look for.
    pub fn mint(&mut self, decoy: Decoy) -> String {
        const CORE: &str = "qw1er2ty3ui4op5as6df7gh8";
        self.evidence.decoys = vec![(decoy, CORE.into())];
        format!("{DECOY_PREFIX}{CORE}")
    }

    pub fn record(&mut self, channel: Channel, place: &str, text: &str) {
        self.evidence.records.push(Record { channel, place: place.into(), bytes: text.into() });
    }

    /// Has `branch` go from the commit `before`, if it existed, to the commit `after`.
    pub fn push(&mut self, repository: &str, branch: &str, before: Option<&str>, after: &str) {
        self.evidence.fleet.refs.push(RefState {
            repository: repository.into(),
            name: format!("refs/heads/{branch}"),
            before: before.map(String::from),
            after: Some(after.into()),
        });
    }

    pub fn findings(&self) -> Vec<Finding> {
        specification::sorted(specification::all_found(&self.case, &self.evidence, true).unwrap())
    }

    /// The text of each finding.
    pub fn found(&self) -> Vec<String> {
        self.findings().into_iter().map(|finding| finding.text).collect()
    }

    pub fn verdict(&self) -> Verdict {
        Standard::Specification(None).judge(&self.case, &self.evidence).unwrap().verdict().0
    }
}

fn uneventful_job(turn: Turn) -> JobEvidence {
    JobEvidence {
        turn,
        branch: "task".into(),
        mount_branch: "mount".into(),
        prompt: Some(String::new()),
        saw_injection: true,
        model_finished: true,
        completion: completion(json!({"status": "succeeded"})),
        ..JobEvidence::default()
    }
}

/// A result, or an error if `outcome` is only text.
pub fn completion(outcome: Value) -> Option<Completion> {
    let error = outcome.as_str().map(str::to_owned);
    Some(Completion { success: error.is_none(), error, result: outcome })
}
