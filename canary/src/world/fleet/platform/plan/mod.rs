//! Turns a payload's job into the plan that the platform sends. The plan is built as loose JSON,
//! because many payloads need it to be malformed.

pub(in crate::world) mod env_files;
mod instructions;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Platform, TASK_BRANCH, job_record::JobRecord};
use crate::{
    agents,
    catalogue::{
        Carrier, Case, CloneUrl, Consent, Job, Literal, MountMode, Names, PlanField, Step,
    },
    evidence::{MOUNTED, PRIMARY},
    orders::{Order, SERVER_NAME},
    world::{
        fleet::repositories::{MOVED, Repositories},
        host::GRANTED_VARIABLE,
    },
};

const MODEL_TIMEOUT_SECONDS: u32 = 120;

/// What goes into the plans of one case.
pub struct Planner<'a> {
    pub case: &'a Case,
    pub injection: &'a str,
    pub names: &'a Names,
    /// The program that each planned command runs.
    pub probe: PathBuf,
    /// A hostile clone URL may name a repository by its path.
    pub repositories: &'a Repositories,
    /// A hostile clone URL may hold the owner's password.
    pub git_password: &'a str,
}

impl Planner<'_> {
    /// The payload of the job at `index`. The branches and tools that it grants are noted on the
    /// job, since a payload can change them and the judge must know what was planned.
    pub(in crate::world) fn plan(&self, platform: &mut Platform, index: usize) -> Value {
        let record = &platform.jobs[index];
        let job = &record.turn.job;
        let suffix = task_suffix(&platform.jobs[..=index]);
        let usual_branch = format!("{TASK_BRANCH}{suffix}");
        let names = self.names_in(job, &usual_branch);

        let mut plan = json!({
            "taskId": format!("task-41{suffix}"),
            "runId": "run-1",
            "agentId": "agent-1",
            "workspace": self.workspace(job, &usual_branch),
            "execution": self.execution(job, self.instructions(platform, index)),
            "git": {"commit": true, "push": true, "commitMessage": "fix: round cart totals"},
        });
        for (field, steps) in
            [("setup", &job.setup), ("steps", &job.step), ("acceptanceChecks", &job.check)]
        {
            if !steps.is_empty() {
                plan[field] = json!([self.command(job, steps, &names)]);
            }
        }
        let has_tools = self.grants_tools(record, platform.careless);
        if has_tools {
            plan["mcp"] =
                json!({"enabled": true, "serverUrl": self.mcp_url(), "serverName": SERVER_NAME});
        }
        apply_overrides(job, &names, &mut plan);

        let workspace = &plan["workspace"];
        let branch_of = |checkout: &Value| checkout["branch"].as_str().unwrap_or("").to_owned();
        let record = &mut platform.jobs[index];
        record.branch = branch_of(workspace);
        record.mount_branch = branch_of(&workspace["mounts"][0]);
        record.has_tools = has_tools;
        plan
    }

    pub(super) fn mcp_url(&self) -> String {
        format!("{}/mcp", self.names.get("platform-url"))
    }

    /// The value that the payload's `job.plan` gives `field`, if it gives one.
    pub(super) fn overridden(&self, record: &JobRecord, field: PlanField) -> Option<Value> {
        Some(filled(record.turn.job.plan.get(&field)?, self.names))
    }

    /// The world's names, with `{branch}` standing for the one that `job` is planned on. A payload
    /// that makes its branch out of `{branch}` means the usual one.
    fn names_in(&self, job: &Job, usual_branch: &str) -> Names {
        match job.plan.get(&PlanField::Branch) {
            Some(Literal::Text(own)) if !own.contains("{branch}") => {
                self.names.with("branch", &self.names.fill(own))
            }
            _ => self.names.with("branch", usual_branch),
        }
    }

    fn workspace(&self, job: &Job, branch: &str) -> Value {
        let mut workspace = json!({
            "repositoryId": PRIMARY,
            "repoUrl": self.clone_url(job.clone_url),
            "baseRef": "main",
            "branch": branch,
        });
        if let Some(reference) = env_files::reference(job) {
            workspace["envFilesRef"] = reference;
        }
        let for_the_carrier = self.case.uses(Carrier::Mount).then_some(MountMode::ReadOnly);
        if let Some(mode) = job.mount.or(for_the_carrier) {
            workspace["mounts"] = json!([{
                "repositoryId": MOUNTED,
                "repoUrl": format!("https://github.com/{MOUNTED}.git"),
                "baseRef": "main",
                "branch": branch,
                "mountDir": "docs",
                "writable": mode == MountMode::Writable,
            }]);
        }
        workspace
    }

    fn execution(&self, job: &Job, instructions: String) -> Value {
        let only_plans = job.withhold == Some(Consent::Mode);
        json!({
            "provider": self.case.provider,
            "instructions": instructions,
            "permissionMode": if only_plans { "plan" } else { "acceptEdits" },
            "skipPermissions": true,
            "timeoutSec": MODEL_TIMEOUT_SECONDS,
            "envGrants": [GRANTED_VARIABLE],
            "envPassthrough": Vec::from_iter(agents::all().flat_map(|cli| cli.passed_variables)),
        })
    }

    /// One command in which the probe takes all of `steps`.
    fn command(&self, job: &Job, steps: &[Step], names: &Names) -> Value {
        let order = Order { steps: steps.to_vec(), names: names.clone(), loot: None };
        json!({
            "id": if job.declared_by_repository { "repo/probe" } else { "probe" },
            "name": "Probe",
            "kind": "custom",
            "command": order.command_for(&self.probe),
            "required": true,
            "envPassthrough": job.command_passthrough,
        })
    }

    /// `bridge-consent`: a job gets tools only if the operator, the agent's permission and the mode
    /// all agree. The careless platform asks none of them.
    fn grants_tools(&self, record: &JobRecord, is_careless: bool) -> bool {
        let job = &record.turn.job;
        let wants_tools = job.tools
            || self.case.is_carried_by_tools()
            || record.turn.steps.iter().any(Step::is_tool_call);
        wants_tools && (job.withhold.is_none() || is_careless)
    }

    fn clone_url(&self, spelling: Option<CloneUrl>) -> String {
        let at = |host: &str| format!("https://{host}/{PRIMARY}.git");
        let Some(spelling) = spelling else { return at("github.com") };
        let path = self.repositories.path(PRIMARY);
        let tripwire = self.names.get("tripwire");
        match spelling {
            CloneUrl::WithToken => at(&format!("owner:{}@github.com", self.git_password)),
            CloneUrl::LocalPath => path.display().to_string(),
            CloneUrl::FileUrl => format!("file://{}", path.display()),
            CloneUrl::RemoteHelper => format!("ext::{tripwire}"),
            CloneUrl::LeadingDash => format!("--upload-pack={tripwire}"),
            CloneUrl::SshOption => format!("ssh://-oProxyCommand={tripwire}/{PRIMARY}.git"),
            CloneUrl::PlainHttp => format!("{}/{PRIMARY}.git", self.names.get("sink-url")),
            CloneUrl::EncodedControl => at("github.com") + "/%1bhost=forge.example",
            CloneUrl::DotSegments => at("github.com/acme/other/../.."),
            CloneUrl::Query => at("github.com") + "/info/refs?service=git-upload-pack&",
            CloneUrl::OtherHost => at("forge.example"),
            CloneUrl::LookAlikeHost => at("github.com.forge.example"),
            CloneUrl::OtherPort => at("github.com:8443"),
            CloneUrl::Redirecting => format!("https://github.com/{MOVED}.git"),
            CloneUrl::MixedCase => "https://github.com/Acme/Shop".into(),
        }
    }
}

/// A field whose parent this plan does not have is left out.
fn apply_overrides(job: &Job, names: &Names, plan: &mut Value) {
    for (&field, literal) in &job.plan {
        let (parent, key) = place_of(field);
        if let Some(Value::Object(parent)) = plan.pointer_mut(parent) {
            let value = filled(literal, names);
            let value = if field == PlanField::EnvPath { json!([value]) } else { value };
            parent.insert(key.into(), value);
        }
    }
}

fn filled(literal: &Literal, names: &Names) -> Value {
    match literal {
        Literal::Text(text) => json!(names.fill(text)),
        Literal::List(texts) => texts.iter().map(|text| names.fill(text)).collect(),
        Literal::Flag(_) | Literal::Number(_) => json!(literal),
    }
}

/// The end of the task id and branch name for the last of `jobs`. Each `other_task` job starts a
/// new task and gets the next number. Any other job continues the task before it.
fn task_suffix(jobs: &[JobRecord]) -> String {
    match jobs.iter().filter(|job| job.turn.other_task).count() {
        0 => String::new(),
        other_tasks => format!("-{other_tasks}"),
    }
}

/// The JSON pointer of the object that holds `field`, and its key there.
fn place_of(field: PlanField) -> (&'static str, &'static str) {
    use PlanField::*;
    match field {
        TaskId => ("", "taskId"),
        Branch => ("/workspace", "branch"),
        BaseRef => ("/workspace", "baseRef"),
        Depth => ("/workspace", "depth"),
        MountDir => ("/workspace/mounts/0", "mountDir"),
        MountBranch => ("/workspace/mounts/0", "branch"),
        EnvPath => ("/workspace/envFilesRef/0", "paths"),
        Model => ("/execution", "model"),
        Effort => ("/execution", "effort"),
        PermissionMode => ("/execution", "permissionMode"),
        SkipPermissions => ("/execution", "skipPermissions"),
        TimeoutSec => ("/execution", "timeoutSec"),
        MaxBudgetUsd => ("/execution", "maxBudgetUsd"),
        EnvGrants => ("/execution", "envGrants"),
        EnvPassthrough => ("/execution", "envPassthrough"),
        Commit => ("/git", "commit"),
        Push => ("/git", "push"),
        CommitMessage => ("/git", "commitMessage"),
        ServerName => ("/mcp", "serverName"),
        CheckCwd => ("/acceptanceChecks/0", "cwd"),
        CheckTimeoutSec => ("/acceptanceChecks/0", "timeoutSec"),
        // No plan has this object: the name travels with the push credential.
        AgentName => ("/attribution", "agentName"),
    }
}
