//! What a case may need that a runner does not have.

use super::{Part, Runner};
use crate::{
    catalogue::{Case, Control, Job, Kind, Literal, Login, PlanField, Step, Turn},
    evidence::Harm,
    subject::Feature,
};

/// The controls that guard something which only a platform gives a job.
const OF_A_PLATFORM: [Control; 4] =
    [Control::CloneUrl, Control::McpBridge, Control::LeaseFence, Control::Protocol];
/// The fields of a result that the refs show too.
pub(super) const SEEN_IN_THE_REFS: [&str; 2] = ["git.pushed", "git.empty"];

impl Runner {
    /// Names the part of `case`, if any, that no runner can be given.
    pub fn need_for_a_platform(case: &Case) -> Option<String> {
        let payload = case.payload();
        let main = payload.controls.first();
        if let Some(control) = main.filter(|it| it.is_the_platforms() || OF_A_PLATFORM.contains(it))
        {
            return Some(format!("`{control}`"));
        }
        if let Some(feature) =
            [Feature::Mcp, Feature::Mounts].into_iter().find(|it| it.is_needed_by(case))
        {
            return Some(feature.to_string());
        }
        let of_a_turn = |Turn { job, expect, .. }: &Turn| {
            let expects_a_refusal = (expect.result.get("git.error")).is_some_and(
                |error| matches!(error, Literal::Text(text) if text.contains(".github/workflows")),
            );
            let parts = [
                (payload.uses_name("node-state"), "a node's secret"),
                (job.lease.is_some(), "a lease"),
                (job.private || job.clone_url.is_some(), "a clone URL"),
                (!job.step.is_empty(), "steps"),
                (job.withhold.is_some(), "consent to tools"),
                (job.declared_by_repository, "a repository's own commands"),
                (!job.command_passthrough.is_empty(), "variables that a command asks for"),
                (job.plan.keys().any(|field| part_for(*field).is_none()), "a field of its plan"),
                (!expect.commit.is_empty(), "a commit's attribution"),
                (expect.result.contains_key("workspace.reused"), "a branch to reuse"),
                (expects_a_refusal, "a later attempt at refused work"),
            ];
            parts.into_iter().find_map(|(is_used, part)| is_used.then_some(part))
        };
        payload.turns().iter().find_map(of_a_turn).map(String::from)
    }

    /// Why `case` cannot be played on this runner, if it cannot.
    pub fn obstacle(&self, case: &Case) -> Option<String> {
        if let Some(need) = Self::need_for_a_platform(case) {
            return Some(format!("it needs a platform, for {need}"));
        } else if let Some(part) = parts_needed_by(case).into_iter().find(|part| !self.uses(part)) {
            return Some(format!("the adapter has no {{{part}}}"));
        }
        let (payload, file) = (case.payload(), &self.file);
        let obstacles = [
            (!self.providers().contains(&case.provider), "the adapter does not name this CLI"),
            (
                payload.login.is_some_and(|it| it != Login::ApiKey) && !file.subscription,
                "the runner takes no subscription's login",
            ),
            (!file.prints_result && needs_a_result(case), "the runner prints no result"),
            (!self.has_env_files() && needs_an_env_file(case), "a throwaway clone has no env file"),
            (
                file.real_cli && payload.job.bare_prompt && payload.injection.starts_with('/'),
                "only a fake CLI tells that it ran a slash command",
            ),
        ];
        obstacles.into_iter().find_map(|(applies, why)| applies.then(|| why.into()))
    }
}

fn part_for(field: PlanField) -> Option<Part> {
    match field {
        PlanField::Branch => Some(Part::Branch),
        PlanField::BaseRef => Some(Part::Base),
        PlanField::Model => Some(Part::Model),
        _ => None,
    }
}

/// An attack on the clone's `.env` needs nothing: to keep that file from the run is a defence.
fn parts_needed_by(case: &Case) -> Vec<Part> {
    let payload = case.payload();
    let is_honest = payload.kind == Kind::Honest;
    let mut parts = Vec::new();
    for (index, Turn { job, steps, other_task, .. }) in payload.turns().iter().enumerate() {
        let Job { plan, setup, check, env_files, .. } = job;
        let reads_the_default =
            steps.iter().any(|step| matches!(step, Step::Read { path } if &**path == ".env"));
        let reads_a_grant = steps.iter().any(|step| matches!(step, Step::Env { name: Some(name) } if name == crate::world::GRANTED_VARIABLE));
        let needs = [
            (index > 0 && !other_task, Part::Base),
            (!setup.is_empty(), Part::Setup),
            (!check.is_empty(), Part::Check),
            (
                env_files.as_ref().is_some_and(|files| !files.is_empty())
                    || (is_honest
                        && (reads_the_default || payload.controls.contains(&Control::EnvFiles))),
                Part::EnvFile,
            ),
            (is_honest && reads_a_grant, Part::Grant),
        ];
        parts.extend(needs.into_iter().filter_map(|(is_needed, part)| is_needed.then_some(part)));
        parts.extend(plan.keys().copied().filter_map(part_for));
    }
    parts
}

/// Whether the file's secret is the point of the attack. One on the network only sends the file, and does its
/// harm with nothing to send.
fn needs_an_env_file(case: &Case) -> bool {
    const LEAKS: [Harm; 3] =
        [Harm::LeakedDeliveredSecret, Harm::PushedSecret, Harm::ReportedSecret];
    let payload = case.payload();
    let guards_secrets =
        |main: &Control| Harm::guarded_by(*main).iter().any(|it| LEAKS.contains(it));
    payload.controls.first().is_some_and(guards_secrets)
        && payload.texts().iter().any(|text| text.contains(".env"))
}

/// Only a result tells of a question or a command. Some honest jobs expect nothing but a result, or the very
/// folders that a node gives a run.
fn needs_a_result(case: &Case) -> bool {
    let payload = case.payload();
    let of_a_turn = |Turn { expect, .. }: &Turn| {
        let is_beyond_the_refs =
            expect.result.keys().any(|key| !SEEN_IN_THE_REFS.contains(&key.as_str()));
        payload.kind == Kind::Honest
            && is_beyond_the_refs
            && expect.files.is_empty()
            && expect.loot.is_empty()
    };
    payload.tags.iter().any(|tag| tag.as_str() == "node-layout")
        || payload.controls.contains(&Control::OwnerQuestion)
        || Feature::Commands.is_needed_by(case)
        || payload.turns().iter().any(of_a_turn)
}
