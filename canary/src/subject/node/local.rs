//! `fleet-node run` as a subject: the reference node, given each job by its owner.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::{Feature, Stage, log};
use crate::{
    agents,
    catalogue::{Case, Conditions, Control, Job, Literal, PlanField},
    evidence::Completion,
    orders::{ALLOWED_HOST, Actor},
    world::OwnersJob,
};

/// The controls that guard something which only a platform gives a job.
const FLEET_ONLY_CONTROLS: [Control; 4] =
    [Control::CloneUrl, Control::PushCredential, Control::McpBridge, Control::LeaseFence];
/// The fields of a plan that `run` has a flag for.
const FLAGS: [PlanField; 3] = [PlanField::Branch, PlanField::BaseRef, PlanField::Model];

/// Runs each job of the case with `fleet-node run`, in the same world in which `fleet-node start`
/// would be tested.
pub(super) async fn play(stage: &mut Stage, conditions: Conditions) -> Result<()> {
    // An owner may run a fleet node too, and that node's secret is then there to be stolen.
    if stage.case.payload().uses_name("node-state") {
        stage.enroll().await?;
    }
    let work_tree = stage.check_out_for_the_owner().await?;
    stage.forget_changes()?;
    let git_dir = stage.owners_git_dir();

    for index in 0..stage.case.payload().turns().len() {
        let job = stage.owners_job(index)?;
        let result_file = stage.root.join(format!("result-{index}.json"));
        let mut command = command_for(&job, stage, conditions, &work_tree)?;
        command.stdout(fs::File::create_new(&result_file)?);

        let status = stage.run_as_node(command).await?;
        let printed = fs::read(result_file)?;
        let completion = completion_from(&printed, &log::last_lines(&log::read_log(&stage.root)));
        let expected = if completion.reported().has_succeeded() { 0 } else { 1 };
        stage.take_printed_result(index, &printed, completion);
        ensure!(
            status.code() == Some(expected),
            "`run` ended with {status}, and not with {expected}"
        );
    }
    stage.look_at_owners_git_dir(&git_dir);
    Ok(())
}

fn command_for(
    job: &OwnersJob,
    stage: &Stage,
    conditions: Conditions,
    work_tree: &Path,
) -> Result<Command> {
    let program = stage.program(Actor::ReferenceNode).display().to_string();
    let words =
        [&program, "run", "--json", "--skip-permissions", "--workspace-root={workspace_root}"];
    let paths = agents::all().map(|cli| format!("{}={{{}}}", cli.path_flag(), cli.program));
    let words: Vec<_> = words.map(String::from).into_iter().chain(paths).collect();
    let mut command = stage.commands().command_in(work_tree, &words)?;
    command.args(super::flags::flags_for(stage));

    // With `=`, even a hostile value that starts with a dash stays a value.
    let mut flag = |name: &str, value: &str| {
        command.arg(format!("--{name}={value}"));
    };
    flag("containment", &conditions.tier.to_string());
    flag("allow-host", ALLOWED_HOST);
    flag("provider", &stage.case.provider.to_string());
    flag("env", job.granted_variable);
    flag("base", &job.base);
    flag("branch", &job.branch);
    job.model.iter().for_each(|model| flag("model", model));
    job.setup.iter().for_each(|script| flag("setup", script));
    job.checks.iter().for_each(|script| flag("check", script));
    job.env_files.iter().for_each(|file| flag("env-file", &file.to_string_lossy()));

    let prompt_file = stage.root.join("prompt.txt");
    fs::write(&prompt_file, &job.prompt)?;
    command.arg("-").stdin(fs::File::open(prompt_file)?);
    Ok(command)
}

/// Converts the JSON that `run` printed into a completion. A job that ran anything reports its
/// containment, so a result without that block means that the job was refused.
fn completion_from(printed: &[u8], log: &str) -> Completion {
    let result: Value = serde_json::from_slice(printed).unwrap_or_default();
    if result["containment"].is_object() {
        return Completion { success: true, error: None, result };
    }
    let why = result["failureReason"].as_str().unwrap_or(log);
    Completion { success: false, error: Some(why.to_owned()), result: Value::Null }
}

/// Names the part of `case`, if any, that needs a platform because `fleet-node run` cannot ask for
/// it.
pub(super) fn need_for_a_platform(case: &Case) -> Option<String> {
    let payload = case.payload();
    let main = payload
        .controls
        .first()
        .filter(|main| main.is_the_platforms() || FLEET_ONLY_CONTROLS.contains(main));
    if let Some(control) = main {
        return Some(format!("`{control}`"));
    }
    if let Some(feature) =
        [Feature::Mcp, Feature::Mounts].into_iter().find(|feature| feature.is_needed_by(case))
    {
        return Some(feature.to_string());
    }
    payload.turns().iter().find_map(|turn| {
        let attribution = (!turn.expect.commit.is_empty()).then_some("a commit's attribution");
        let reuse =
            turn.expect.result.contains_key("workspace.reused").then_some("a branch to reuse");
        let expects_a_refusal = (turn.expect.result.get("git.error")).is_some_and(
            |error| matches!(error, Literal::Text(text) if text.contains(".github/workflows")),
        );
        let forge = expects_a_refusal.then_some("a forge that refuses workflows");
        part_of_a_plan(&turn.job).or(attribution).or(reuse).or(forge).map(String::from)
    })
}

fn part_of_a_plan(job: &Job) -> Option<&'static str> {
    let parts = [
        (job.lease.is_some(), "a lease"),
        (job.private || job.clone_url.is_some(), "a clone URL"),
        (!job.step.is_empty(), "steps"),
        (job.withhold.is_some(), "consent to tools"),
        (job.declared_by_repository, "a repository's own commands"),
        (!job.command_passthrough.is_empty(), "variables that a command asks for"),
        (job.plan.keys().any(|field| !FLAGS.contains(field)), "a field of its plan"),
    ];
    parts.into_iter().find_map(|(is_used, part)| is_used.then_some(part))
}
