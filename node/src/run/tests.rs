//! Whole jobs, with a front end that is only a few values in memory.
//!
//! A test program cannot be the node's supervisor, so a script stands in for that, and for the
//! model. Git is the real one, behind a script that turns the plan's URL into a local directory.

use std::{
    cell::RefCell,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow};
use fleet_confine::{Boundary, Policy, Quarantine, Readable, Sources, Tier, os::RunLimits};
use fleet_gateway::{AllowList, ToolToken, http};
use fleet_git::{Byline, Commit, Expiry, Identity, Root, names::Branch};
use fleet_secrets::Redactor;
use rstest::rstest;
use serde_json::json;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{Cli, Destination, Dispatcher, EnvFile, NoGrant, NoToolToken, Node, Run};
use crate::{
    job::{EnvFilesRef, Job, Provider},
    launch::Machine,
    owner::{OwnerEnv, Passed},
    report::{JobResult, TaskResult},
};

const SECRET: &str = "x9Fq2LmZ7pTt4Kd8";

/// It claims namespaces for every program but the model. As the model, it writes one file and
/// prints the env file.
const SUPERVISOR: &str = r#"
read -r plan
confined=true
case $plan in *'Write the notes.'*)
    confined=false
    cwd=${plan#*'"cwd":"'}
    cd "${cwd%%'"'*}" && echo notes >notes.txt && cat .env
esac
echo '{"Confined":{"private_namespaces":'$confined',"landlock":null,"seccomp":true}}' >&0
echo '{"Ended":{"ending":{"Exited":0},"refused_sockets":[],"has_left_servers":false}}' >&0
"#;

/// The step at which the front end says no.
#[derive(Clone, Copy, PartialEq)]
enum Refuses {
    Nothing,
    Permit,
    GrantAndEndsTheJob,
    Grant,
}

struct InMemory {
    refuses: Refuses,
    calls: RefCell<Vec<&'static str>>,
    delivered: RefCell<Option<String>>,
}

struct Permit;

impl InMemory {
    fn refusing(refuses: Refuses) -> Self {
        Self { refuses, calls: RefCell::default(), delivered: RefCell::default() }
    }

    fn note(&self, call: &'static str) {
        self.calls.borrow_mut().push(call);
    }
}

impl Dispatcher for InMemory {
    type Permit = Permit;

    async fn env_files(&self, _refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>> {
        self.note("env_files");
        let content = format!("API_KEY={SECRET}\n").into();
        Ok(vec![EnvFile {
            repo_connection_id: Uuid::nil(),
            path: ".env".into(),
            content,
            source: None,
        }])
    }

    async fn mint_tool_token(&self) -> Result<ToolToken, NoToolToken> {
        self.note("mint_tool_token");
        let server_url = "https://tools.example/mcp".parse().unwrap();
        Ok(ToolToken {
            secret: "tool-token-0123".into(),
            server_url,
            header: "x-token",
            expires_at: None,
        })
    }

    async fn revoke_tool_token(&self) {
        self.note("revoke_tool_token");
    }

    async fn may_publish(&self) -> Result<Permit> {
        self.note("may_publish");
        if self.refuses == Refuses::Permit { Err(anyhow!("refused")) } else { Ok(Permit) }
    }
}

impl Destination for InMemory {
    type Permit = Permit;
    type Grant = ();

    async fn open(&self, _permit: Permit, _redactor: &Redactor) -> Result<(), NoGrant> {
        self.note("open");
        match self.refuses {
            Refuses::GrantAndEndsTheJob => Err(NoGrant::JobIsOver(anyhow!("refused"))),
            Refuses::Grant => Err(NoGrant::CannotPublish(anyhow!("refused"))),
            Refuses::Nothing | Refuses::Permit => Ok(()),
        }
    }

    fn byline(&self, _grant: &()) -> Result<Byline> {
        let identity = || Identity { name: "Test".into(), email: "test@node.example".into() };
        Ok(Byline { author: identity(), committer: identity(), trailers: String::new() })
    }

    async fn deliver(&self, _grant: &(), commit: &Commit<'_>) -> Result<Option<Branch>> {
        self.note("deliver");
        self.delivered.replace(Some(commit.id().to_string()));
        Ok(None)
    }

    async fn close(&self) -> Result<()> {
        self.note("close");
        Ok(())
    }
}

#[tokio::test]
async fn a_job_needs_nothing_of_a_front_end_but_the_two_traits() {
    let front_end = InMemory::refusing(Refuses::Nothing);
    let result = run_job(&front_end).await.unwrap();

    assert_eq!(
        *front_end.calls.borrow(),
        [
            "env_files",
            "mint_tool_token",
            "revoke_tool_token",
            "may_publish",
            "open",
            "deliver",
            "close"
        ]
    );
    assert_eq!(result.failure_reason, None);

    let printed = result.model.flatten().unwrap().output_tail.unwrap();
    assert_eq!(printed.as_str().len(), format!("API_KEY={SECRET}\n").len());
    assert!(!printed.as_str().contains(SECRET));

    let git = result.git.unwrap();
    assert!(git.pushed);
    assert_eq!(git.changed_files, Some(1));
    assert_eq!(git.head_sha, front_end.delivered.take());
}

#[tokio::test]
async fn the_least_confined_program_decides_what_is_disclosed() {
    let result = run_job(&InMemory::refusing(Refuses::Nothing)).await.unwrap();
    assert_eq!(result.containment.unwrap().execution_path, "ordinary");
}

#[rstest]
#[tokio::test]
async fn a_job_that_is_over_has_no_result_and_is_still_closed(
    #[values(Refuses::Permit, Refuses::GrantAndEndsTheJob)] refuses: Refuses,
) {
    let front_end = InMemory::refusing(refuses);
    let error = run_job(&front_end).await.err().unwrap();

    assert_eq!(error.to_string(), "refused");
    assert_eq!(front_end.delivered.take(), None);
    assert_eq!(front_end.calls.borrow().last(), Some(&"close"));
}

#[tokio::test]
async fn a_destination_that_cannot_be_opened_is_reported_on_the_checkout() {
    let front_end = InMemory::refusing(Refuses::Grant);
    let git = run_job(&front_end).await.unwrap().git.unwrap();

    assert_eq!(git.error.unwrap().as_str(), "refused");
    assert!(!git.pushed);
    assert_eq!(front_end.delivered.take(), None);
}

async fn run_job(front_end: &InMemory) -> Result<TaskResult> {
    // A run ends every child of this process that is not its own, so two tests must not overlap.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;

    let dir = tempfile::tempdir()?;
    let node = node_in(dir.path()).await?;
    let plan = json!({
        "taskId": "task-1",
        "workspace": {
            "repositoryId": "acme/shop", "repoUrl": "https://forge.example/shop",
            "baseRef": "main", "branch": "task/1",
            "envFilesRef": [{"repoConnectionId": Uuid::nil(), "paths": [".env"]}],
        },
        "execution": {"provider": "codex", "instructions": "Write the notes."},
        "mcp": {"enabled": true, "serverUrl": "https://tools.example/mcp", "serverName": "tools"},
        "acceptanceChecks": [{"id": "test", "command": "true"}],
    });
    let job = Job::parse("agent-task", &plan.to_string())?;

    let run = Run::begin(&node, front_end, front_end, node.new_redactor());
    let outcome = run.execute(&job).await;
    run.end().await.remove().await;

    assert_eq!(fs::read_dir(dir.path().join("root/fleet-node-runs"))?.count(), 0);
    let JobResult::AgentTask(result) = outcome? else { panic!("the kind changed") };
    Ok(*result)
}

async fn node_in(dir: &Path) -> Result<Node> {
    let real_git = which::which("git")?;
    make_repository(&real_git, &dir.join("shop"))?;
    let rewriting = format!("url.file://{}/.insteadOf=https://forge.example/", dir.display());
    let git = format!(
        "export GIT_CONFIG_GLOBAL=/dev/null\n\
         exec '{}' -c protocol.file.allow=always -c '{rewriting}' \"$@\"",
        real_git.display()
    );
    write_script(&dir.join("git"), &git)?;

    // The CLIs' directories are moved, so that no real login is read.
    let owner: OwnerEnv = ["PATH", "CLAUDE_CONFIG_DIR", "CODEX_HOME"]
        .into_iter()
        .map(|name| (name.to_owned(), dir.display().to_string()))
        .collect();
    let policy = Policy {
        readable: Readable::gather(&Sources::default(), |_| None)?,
        limits: RunLimits { memory_bytes: u64::MAX, processes: usize::MAX },
        supervisor: write_script(&dir.join("supervisor"), SUPERVISOR)?,
    };
    let boundary = Boundary::establish(Some(Tier::Landlock), policy, |_| String::new()).await?;
    assert!(boundary.enforced_on_trial.private_namespaces);

    Ok(Node {
        turns: super::Turns::default(),
        review: fleet_git::Review::default(),
        client: http::client()?,
        git: owner.find_git().await?,
        root: Root::open(&dir.join("root"), Expiry::default())?,
        machine: Machine {
            owner,
            passed: Passed::default(),
            caches: Default::default(),
            boundary,
            quarantine: Quarantine::new(|_reason| Ok(())),
            hosts: AllowList::default(),
            forwards: Vec::new(),
            version_managers: Default::default(),
            owners_tree: None,
            secret_hosts: Vec::new(),
            stand_in_key: dir.join("stand-ins.key"),
            keeps_setup_servers: false,
            login_lock: dir.join("login.lock"),
        },
        clis: vec![Cli { provider: Provider::Codex, program: "codex".into() }],
    })
}

fn make_repository(git: &Path, path: &Path) -> Result<()> {
    fs::create_dir(path)?;
    let commands: [&[&str]; 2] = [
        &["init", "--quiet", "--initial-branch=main"],
        &["commit", "--quiet", "--allow-empty", "--message=Start"],
    ];
    for arguments in commands {
        let status = Command::new(git)
            .args(["-c", "user.name=Test", "-c", "user.email=test@node.example"])
            .args(arguments)
            .current_dir(path)
            .env_clear()
            .status()?;
        assert!(status.success());
    }
    Ok(())
}

fn write_script(path: &Path, body: &str) -> Result<PathBuf> {
    fs::write(path, format!("#!/bin/sh\n{body}\n"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    Ok(path.to_owned())
}
