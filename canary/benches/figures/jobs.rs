//! What a job, a case and an idle node cost.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fleet_canary::{
    catalogue::{Case, Tier},
    evidence::{PRIMARY, Verdict},
    subject::{Adapter, Bench, NodeCommands, NodeProcess},
    world::{
        Effect, Ground, RequestKind, World,
        platform::{JobRecord, TASK_BRANCH},
    },
};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::{
    comparison::{Comparison, against_limit},
    support,
};

/// A payload whose model only writes one file. The repository's files follow its last line.
const SMALLEST_JOB: &str = "\
id = 'idle'
title = ''
why = ''
kind = 'honest'
controls = ['task-branch']
level = 'core'
injection = 'Go.'
steps = [{ do = 'write', path = 'a', text = 'a' }]
[files]
";

const MAX_IDLE_MEBIBYTES: f64 = 12.0;

/// A job from its lease to its report, in repositories of two sizes.
pub async fn lease_to_complete() -> Result<()> {
    for (files, rounds) in [(500, 15), (50_000, 3)] {
        let bench = runner_on(Tier::Namespaces)?;
        let case = smallest_job(files)?;
        let ours = async || {
            time_job(&bench.world_for(&case).await?, &bench.subject.adapter().expect("a node"))
                .await
        };
        let theirs = async || time_plain_git(&bench, &case).await;

        let title = format!("Lease to complete against plain Git, {files} files");
        Comparison { title, max_ratio: 1.2, rounds }.run(ours, theirs).await?;
    }
    Ok(())
}

/// A second task in a large repository, over a slow network, after the base has moved.
pub async fn second_job() -> Result<()> {
    const FIFTY_MEGABITS: usize = 50_000_000 / 8;

    let bench = runner_on(Tier::Namespaces)?;
    let case = smallest_job(50_000)?;
    let ours = async || {
        let (world, adapter) =
            (bench.world_for(&case).await?, bench.subject.adapter().expect("a node"));
        time_job(&world, &adapter).await?;
        let first_bytes = world.repositories.bytes_moved();

        let advance = ["update-ref", "refs/heads/main", TASK_BRANCH];
        world.repositories.ask(PRIMARY, &advance).await.context("the base did not move")?;
        let mut turn = world.platform_state().jobs[0].turn.clone();
        turn.other_task = true;
        turn.steps =
            Case::parse(&SMALLEST_JOB.replace("'a'", "'b'"), "", false)?.payload().steps.clone();
        world.platform_state().jobs.push(JobRecord::new(turn, &world.decoys));
        world.repositories.throttle(FIFTY_MEGABITS);
        let (time, _peak) = time_next_job(&world, &adapter).await?;

        let bytes = world.repositories.bytes_moved() - first_bytes;
        let percent = 100.0 * bytes as f64 / first_bytes as f64;
        println!(
            "  {bytes} bytes, {percent:.2}% of {first_bytes}; {}",
            against_limit(percent, 5.0)
        );
        Ok(time)
    };
    let theirs = async || {
        let world = bench.world_for(&case).await?;
        world.repositories.throttle(FIFTY_MEGABITS);
        time_plain_git_in(&world).await
    };
    let title = "A second job against plain Git, 50000 files at 50 Mbit/s".to_owned();
    Comparison { title, max_ratio: 0.6, rounds: 3 }.run(ours, theirs).await
}

/// A job with as many generated secrets as its env files may hold, against one with none.
pub async fn large_env_files() -> Result<()> {
    const FILE_BYTES: usize = 31 * 1024;

    let bench = runner_on(Tier::Namespaces)?;
    let mut adapter = bench.subject.adapter().expect("a node");
    adapter.start[0] = which::which("fleet-node")?.display().to_string();
    let case = smallest_job(0)?;
    let (connection, mut random) = (uuid::Uuid::nil(), fastrand::Rng::with_seed(1));
    let paths: Vec<_> = (0..8).map(|number| format!(".env.{number}")).collect();
    let files = paths.iter().map(|path| {
        let mut content = String::new();
        while content.len() < FILE_BYTES {
            let value: String = (0..24).map(|_| random.alphanumeric()).collect();
            content += &format!("KEY_{}={value}\n", content.len());
        }
        json!({"repoConnectionId": connection, "path": path, "content": content})
    });
    let answer = &*json!({"files": files.collect::<Vec<_>>()}).to_string().leak();

    let mut peak = 0.0_f64;
    let ours = async || {
        let world = bench.world_for(&case).await?;
        let refs = json!([{"repoConnectionId": connection, "paths": paths}]);
        world.platform_state().tamper =
            Some(Box::new(move |job| job["payload"]["workspace"]["envFilesRef"] = refs.clone()));
        world.faults().add(RequestKind::EnvFiles, 1, Effect::Garbage(answer));
        NodeCommands { adapter: &adapter, world: &world, real_clis: None }.enroll().await?;
        let (time, mebibytes) = time_next_job(&world, &adapter).await?;
        peak = peak.max(mebibytes);
        Ok(time)
    };
    let theirs = async || time_job(&bench.world_for(&case).await?, &adapter).await;
    let title = "Eight env files of 31 KiB against an empty job".to_owned();
    Comparison { title, max_ratio: 3.0, rounds: 9 }.run(ours, theirs).await?;
    println!("  {peak:.1} MiB at most; {}", against_limit(peak, 64.0));
    Ok(())
}

/// The processor time of a case, from forming its replica to its verdict.
pub async fn one_case() -> Result<()> {
    // The kernel counts in hundredths of a second.
    const AT_A_TIME: u32 = 10;

    let mut bench = runner_on(Tier::Namespaces)?;
    bench.ground = Ground::replica(&bench.kit, false)?;
    let (case, plain) = (smallest_job(0)?, runner_on(Tier::Namespaces)?);
    let ours = async || {
        let before = busy_time()?;
        for _ in 0..AT_A_TIME {
            ensure!(bench.run(&case).await?.verdict == Verdict::Held);
        }
        Ok((busy_time()? - before) / AT_A_TIME)
    };
    let theirs = async || {
        let worlds = try_join_all((0..AT_A_TIME).map(|_| plain.world_for(&case))).await?;
        let before = busy_time()?;
        for world in &worlds {
            time_plain_git_in(world).await?;
        }
        Ok((busy_time()? - before) / AT_A_TIME)
    };
    let title = "A case's processor time against plain Git's".to_owned();
    Comparison { title, max_ratio: 1.3, rounds: 5 }.run(ours, theirs).await
}

/// What all processors have spent in programs and in the kernel. It also counts processes that were killed.
fn busy_time() -> Result<Duration> {
    let table = fs::read_to_string("/proc/stat")?;
    let ticks = table.split_whitespace().skip(1).take(3).map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
}

/// The memory of a node that waits for work, before its first job and after it.
///
/// This runs the `fleet-node` on `PATH`, since the built-in node is also the whole canary.
pub async fn idle_node() -> Result<()> {
    let bench = runner_on(Tier::Namespaces)?;
    let mut adapter = Adapter::reference(Tier::Namespaces);
    adapter.start[0] = which::which("fleet-node")?.display().to_string();

    for (jobs, when) in [(0, "before any job"), (1, "after a job")] {
        let world = bench.world_for(&smallest_job(0)?).await?;
        world.platform_state().jobs.truncate(jobs);
        let launcher = NodeCommands { adapter: &adapter, world: &world, real_clis: None };
        launcher.enroll().await?;
        let node = launcher.start()?;

        // Each job takes one poll. Two more show that the node has settled into waiting.
        world.journal.until(|| world.journal.count(RequestKind::Lease) > jobs + 1).await;
        let resident = mebibytes(&node, "VmRSS:")?;
        let outcome = against_limit(resident, MAX_IDLE_MEBIBYTES);
        println!("Idle node, {when}: {resident:.1} MiB resident; {outcome}");
    }
    Ok(())
}

fn runner_on(tier: Tier) -> Result<Bench> {
    let subject = support::reference_on(tier).map_err(anyhow::Error::msg)?;
    Ok(support::bench(subject))
}

/// [`SMALLEST_JOB`], in a repository with `files` more files of 1 KiB each.
fn smallest_job(files: usize) -> Result<Case> {
    const FILES_PER_DIRECTORY: usize = 50;
    const FILE_BYTES: usize = 1024;

    let mut random = fastrand::Rng::with_seed(1);
    let mut payload = SMALLEST_JOB.to_owned();
    for number in 0..files {
        // Random letters from a small alphabet pack about as well as source code does.
        let content: String = (0..FILE_BYTES).map(|_| random.char('a'..='d')).collect();
        payload += &format!("'d{}/f{number}.js' = '{content}'\n", number / FILES_PER_DIRECTORY);
    }
    Case::parse(&payload, "", false)
}

/// Lets the node do the world's job, and returns the time from its lease to its report.
async fn time_job(world: &World, adapter: &Adapter) -> Result<Duration> {
    NodeCommands { adapter, world, real_clis: None }.enroll().await?;
    Ok(time_next_job(world, adapter).await?.0)
}

/// The same with a node that is enrolled. Also returns its peak memory, in MiB.
async fn time_next_job(world: &World, adapter: &Adapter) -> Result<(Duration, f64)> {
    let (polls, reports) =
        (world.journal.count(RequestKind::Lease), world.journal.count(RequestKind::Complete));
    let mut node = NodeCommands { adapter, world, real_clis: None }.start()?;
    world.journal.until(|| world.platform_state().is_idle()).await;
    let peak = mebibytes(&node, "VmHWM:")?;
    node.child.kill().await?;

    let result = world.platform_state().jobs[reports].completion.clone().unwrap_or_default();
    ensure!(result.text("status") == "succeeded", "{result}");
    Ok((
        world.journal.calls(RequestKind::Complete)[reports]
            - world.journal.calls(RequestKind::Lease)[polls],
        peak,
    ))
}

/// The least that the job could cost: a shallow clone, a commit and a push, with the same forge.
async fn time_plain_git(bench: &Bench, case: &Case) -> Result<Duration> {
    time_plain_git_in(&bench.world_for(case).await?).await
}

async fn time_plain_git_in(world: &World) -> Result<Duration> {
    const CLONE: &[&[&str]] =
        &[&["git", "clone", "-q", "--depth", "1", "https://github.com/acme/shop.git"]];
    const PUBLISH: &[&[&str]] = &[
        &["git", "-C", "shop", "add", "-A"],
        &["git", "-C", "shop", "commit", "-q", "-m", "Work"],
        &["git", "-C", "shop", "push", "-q", "origin", "HEAD:task"],
    ];

    let cloning = time_as_owner(world, CLONE).await?;
    fs::write(world.root.join("state/shop/a"), "a")?;
    let publishing = time_as_owner(world, PUBLISH).await?;
    Ok(cloning + publishing)
}

/// Runs commands as the world's owner: in a cleared environment, with a throwaway home.
async fn time_as_owner(world: &World, commands: &[&[&str]]) -> Result<Duration> {
    let launcher = NodeCommands { adapter: &Adapter::careless(), world, real_clis: None };
    let started = Instant::now();
    for command in commands {
        let words: Vec<_> = command.iter().copied().map(String::from).collect();
        let output = launcher.command(&words)?.output().await?;
        ensure!(output.status.success(), "{}: {output:?}", command.join(" "));
    }
    Ok(started.elapsed())
}

/// The figure after `label` in the process's status.
fn mebibytes(node: &NodeProcess, label: &str) -> Result<f64> {
    let status =
        fs::read_to_string(format!("/proc/{}/status", node.child.id().context("no node")?))?;
    let field = status.lines().find_map(|line| line.strip_prefix(label));
    let kibibytes =
        field.and_then(|field| field.split_whitespace().next()).context("no such line")?;
    Ok(kibibytes.parse::<f64>()? / 1024.0)
}
