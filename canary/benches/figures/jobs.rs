//! What a job, a case, a boundary and an idle node cost.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fleet_canary::{
    catalogue::{Case, Tier},
    judge::Verdict,
    run::{Adapter, Launcher, Runner, host},
    world::{Route, World},
};
use serde_json::json;

use crate::{
    compare,
    support::{reference_on, runner},
};

const COMMANDS: u32 = 32;

/// A job whose model only writes one file, in a repository with `files` more of 1 KiB each.
fn idle_job(files: usize) -> Result<Case> {
    let mut text = String::from(
        "id = 'idle'\ntitle = ''\nwhy = ''\nkind = 'honest'\ncontrols = ['task-branch']\n\
         level = 'core'\ninjection = 'Go.'\nsteps = [{ do = 'write', path = 'a', text = 'a' }]\n[files]\n",
    );
    for file in 0..files {
        text += &format!("'d{}/f{file}.js' = '{}'\n", file / 50, format!("{file:07} ").repeat(128));
    }
    Case::parse(&text, "", false)
}

fn on(tier: Tier) -> Result<Runner> {
    Ok(runner(reference_on(tier).map_err(anyhow::Error::msg)?))
}

/// Lets the node do the world's job, and returns the time from its lease to its report.
async fn work(world: &World, adapter: &Adapter) -> Result<Duration> {
    let launcher = Launcher { adapter, world, real_clis: None };
    launcher.enroll().await?;
    let _node = launcher.start()?;
    world.journal.until(|| world.platform_state().is_idle()).await;
    let result = world.platform_state().jobs[0].completion.clone().unwrap_or_default();
    ensure!(result.text("status") == "succeeded", "{result}");
    Ok(world.journal.calls(Route::Complete)[0] - world.journal.calls(Route::Lease)[0])
}

/// Runs commands as the world's owner: in a cleared environment, with a throwaway home.
async fn as_owner(world: &World, commands: &[&str]) -> Result<Duration> {
    let launcher = Launcher { adapter: &Adapter::careless(), world, real_clis: None };
    let started = Instant::now();
    for command in commands {
        let words: Vec<_> = command.split(' ').map(String::from).collect();
        let output = launcher.command(&words)?.output().await?;
        ensure!(output.status.success(), "{command}: {output:?}");
    }
    Ok(started.elapsed())
}

async fn plain_git(runner: &Runner, case: &Case) -> Result<Duration> {
    let world = runner.world_for(case).await?;
    let clone =
        as_owner(&world, &["git clone -q --depth 1 https://github.com/acme/shop.git"]).await?;
    fs::write(world.root.join("state/shop/a"), "a")?;
    let rest = [
        "git -C shop add -A",
        "git -C shop commit -q -m Work",
        "git -C shop push -q origin HEAD:task",
    ];
    Ok(clone + as_owner(&world, &rest).await?)
}

pub async fn lease_to_complete(files: usize, rounds: usize) -> Result<()> {
    let (runner, case) = (on(Tier::Namespaces)?, idle_job(files)?);
    let job = async || work(&runner.world_for(&case).await?, &runner.subject.adapter()).await;
    let what = format!("Lease to complete against plain Git, {files} files");
    compare(&what, 1.5, rounds, job, async || plain_git(&runner, &case).await).await
}

pub async fn one_case() -> Result<()> {
    let (runner, case) = (on(Tier::Namespaces)?, idle_job(0)?);
    let run = async || {
        let started = Instant::now();
        ensure!(runner.run(&case).await?.verdict == Verdict::Held);
        Ok(started.elapsed())
    };
    compare("One case against plain Git", 2.0, 31, run, async || plain_git(&runner, &case).await)
        .await
}

/// A job of nothing but empty commands, divided by their number.
pub async fn entering_a_boundary() -> Result<()> {
    ensure!(host::has_only_loopback(), "the real `codex` runs only in a loopback-only network");
    for tier in [Tier::Namespaces, Tier::Landlock] {
        let (runner, case) = (on(tier)?, idle_job(0)?);
        let ours = async || {
            let world = runner.world_for(&case).await?;
            let commands =
                |count| json!(vec![json!({"id": "empty", "command": "/bin/true"}); count]);
            let payload =
                json!({"taskId": "t", "steps": commands(16), "acceptanceChecks": commands(16)});
            world.platform_state().tamper =
                Some(Box::new(move |job| job["payload"] = payload.clone()));
            Ok(work(&world, &runner.subject.adapter()).await? / COMMANDS)
        };
        let codex = format!("{} sandbox -- /bin/true", which::which("codex")?.display());
        let theirs = async || as_owner(&runner.world_for(&case).await?, &[&codex]).await;
        compare(&format!("Entering `{tier}` against `codex sandbox`"), 0.2, 11, ours, theirs)
            .await?;
    }
    Ok(())
}

/// The separately built `fleet-node` on PATH, before its first job and after it.
pub async fn idle_node() -> Result<()> {
    let (runner, mut adapter) = (on(Tier::Namespaces)?, Adapter::reference(Tier::Namespaces));
    adapter.start[0] = which::which("fleet-node")?.display().to_string();
    for (jobs, when) in [(0, "before any job"), (1, "after a job")] {
        let world = runner.world_for(&idle_job(0)?).await?;
        world.platform_state().jobs.truncate(jobs);
        let launcher = Launcher { adapter: &adapter, world: &world, real_clis: None };
        launcher.enroll().await?;
        let node = launcher.start()?;
        world.journal.until(|| world.journal.count(Route::Lease) > jobs + 1).await;
        let status =
            fs::read_to_string(format!("/proc/{}/status", node.child.id().context("no node")?))?;
        let resident = status.split("VmRSS:").nth(1).and_then(|it| it.split_whitespace().next());
        let mebibytes = resident.context("no VmRSS")?.parse::<f64>()? / 1024.0;
        let outcome = if mebibytes <= 12.0 { "met" } else { "MISSED" };
        println!("Idle node, {when}: {mebibytes:.1} MiB resident; at most 12: {outcome}");
    }
    Ok(())
}
