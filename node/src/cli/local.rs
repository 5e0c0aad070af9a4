//! `run` and `exec`: assembles what each needs of the node. Neither reads the enrolment.

use std::{io, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use fleet_confine::{Quarantine, os};
use fleet_gateway::http;
use fleet_git::Root;
use fleet_secrets::Redactor;
use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::{
    args::{Exec, MachineOptions, Run},
    recovery,
};
use crate::{
    config::{ConfigFile, Settings},
    files,
    job::Provider,
    launch::{Machine, agents},
    local::{self, Conclusion, Exit, Request, Terminal},
    run::{Cli, Node, Turns},
};

const EXIT_SIGNAL_BASE: i32 = 128;
/// A little under the limit on a job's instructions, to which the node adds a few lines.
const MAX_PROMPT_KIBIBYTES: u64 = 159;

pub async fn run(file: &ConfigFile, options: Run) -> Result<Conclusion> {
    let flags = flags_for_a_follow_up(std::env::args().skip(2), &options.prompt);
    let prompt = match options.prompt.as_str() {
        "-" => files::read_text_from(io::stdin(), MAX_PROMPT_KIBIBYTES)
            .context("cannot read the prompt")?,
        _ => options.prompt,
    };
    let stop_signal = os::stop_signal()?;
    show_warnings();

    let settings = file.settings()?;
    let (machine, root) = assemble(&options.machine, file, &settings).await?;
    root.kept.expire();
    let clis = options.machine.clis(&machine.owner);
    let request = Request {
        prompt,
        flags,
        repo: options.repo,
        base: options.base,
        continues: options.continued.is_some(),
        branch: options.continued.or(options.branch),
        timeout: options.timeout.map(|seconds| Duration::from_secs(seconds.into())),
        max_budget: options.max_budget,
        provider: choose_provider(options.provider, &options.machine, &clis)?,
        model: options.model,
        // Nobody is there to answer the CLI's questions, and the boundary is what holds the model.
        skips_permissions: machine.boundary.confines() || options.skip_permissions,
        setup: options.setup,
        checks: options.check,
        env_files: options.env_file,
    };
    ensure!(
        request.max_budget.is_none() || request.provider == Provider::ClaudeCode,
        "--max-budget: only Claude Code has such a limit; use --timeout"
    );
    let terminal = Terminal(&Redactor::default());
    if !request.skips_permissions {
        terminal.progress(
            "note",
            "nothing confines this job, so the model's commands need --skip-permissions",
        );
    }

    let git = machine.owner.find_git().await?;
    let node = Node {
        client: http::client()?,
        machine,
        git,
        root,
        clis,
        review: options.review.review(&settings.allowed)?,
        turns: Turns::default(),
    };
    let root_path = options.machine.workspace_root(&settings)?;
    let interrupted = CancellationToken::new();
    let interrupt = async {
        tokio::select! {
            () = stop_signal => terminal.progress("stopping", "the work so far is kept"),
            Some(()) = OptionFuture::from(request.timeout.map(tokio::time::sleep)) => {
                terminal.progress("stopping", "it has timed out; the work so far is kept");
            }
        }
        interrupted.cancel();
        std::future::pending().await
    };
    tokio::select! {
        conclusion = local::run(node, (&request, &root_path), options.json, interrupted.clone()) => conclusion,
        never = interrupt => never,
    }
}

/// The `words` of a `run`, less its prompt and what its branch remembers.
fn flags_for_a_follow_up(mut words: impl Iterator<Item = String>, prompt: &str) -> Vec<String> {
    const REMEMBERED: [&str; 5] = ["--base", "--branch", "--continue", "--setup", "--check"];
    let mut flags: Vec<String> = Vec::new();
    while let Some(word) = words.next() {
        if REMEMBERED.contains(&word.as_str()) {
            words.next();
        } else if word != prompt
            && word != "--"
            && !REMEMBERED.contains(&word.split('=').next().unwrap_or(""))
        {
            // The value may be a secret, which the owner's environment can supply.
            let is_a_variable = flags.last().is_some_and(|flag| flag == "--env");
            let parts = if is_a_variable {
                1
            } else if word.starts_with("--env=") {
                2
            } else {
                usize::MAX
            };
            flags.push(Vec::from_iter(word.split('=').take(parts)).join("="));
        }
    }
    flags
}

/// Returns the program's exit code, unless a signal has ended it and so ends the node.
pub async fn exec(file: &ConfigFile, options: Exec) -> Result<i32> {
    // On Windows, Ctrl-C reaches the program by itself, and the node must outlive it to clean up.
    #[cfg(windows)]
    let _ignored = os::stop_signal()?;
    let (machine, root) = presume(&options.machine, file, &file.settings()?).await?;

    let mut words = options.command.into_iter();
    let program = words.next().context("there is no program")?.into();
    let exec = local::Exec { program, args: words.collect(), writable: options.allow_write };
    // A trial would take as long as most programs, so there is one only if the boundary fails.
    let mut exit = local::exec(&machine, &root, &exec).await?;
    if let Exit::NoBoundary(_) = exit {
        exit = local::exec(&options.machine.tried_out(machine).await?, &root, &exec).await?;
    }
    match exit {
        Exit::Code(code) => Ok(code),
        Exit::NoBoundary(why) => bail!(why),
        Exit::Signal(number) => {
            drop(root);
            #[cfg(unix)]
            os::end_by_signal(number);
            Ok(EXIT_SIGNAL_BASE + number)
        }
    }
}

/// The machine, and a part of the workspace root for this process alone.
pub async fn assemble(
    options: &MachineOptions,
    file: &ConfigFile,
    settings: &Settings,
) -> Result<(Machine, Root)> {
    let (machine, root) = presume(options, file, settings).await?;
    Ok((options.tried_out(machine).await?, root))
}

/// The same, with a boundary that has not been tried.
async fn presume(
    options: &MachineOptions,
    file: &ConfigFile,
    settings: &Settings,
) -> Result<(Machine, Root)> {
    os::guard_process().context("cannot guard the node's process")?;
    let retention = settings.workspace_gc.clone().unwrap_or_default();
    let root_path = options.workspace_root(settings)?;
    recovery::recover(&root_path, |note| Terminal(&Redactor::default()).remark(note)).await;
    let root = Root::share(&root_path, retention.expiry())?;

    // This process ends with its one job, so a quarantine has no later job to hold back.
    let quarantine = Quarantine::new(|_reason| Ok(()));
    let mut machine = options.presume(file, settings, quarantine)?;
    machine.passed.add_the_bound(&machine.owner);
    Ok((machine, root))
}

/// The provider that was asked for, or whose program was named, or else the first that is here.
fn choose_provider(
    asked: Option<Provider>,
    options: &MachineOptions,
    clis: &[Cli],
) -> Result<Provider> {
    let is_named = |provider: &Provider| options.pinned_path(*provider).is_some();
    let wanted = asked.or_else(|| agents::PROVIDERS.iter().copied().find(is_named));

    let mut installed = clis.iter().map(|cli| cli.provider);
    installed.find(|provider| wanted.is_none_or(|wanted| wanted == *provider)).with_context(|| {
        match wanted.map(|provider| agents::of(provider).program_name()) {
            Some(name) => format!("`{name}` is not found; install it, or check --{name}-path"),
            None => "neither `claude` nor `codex` is on PATH".to_owned(),
        }
    })
}

/// A job logs what it cannot clean up, and its owner should see that.
fn show_warnings() {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(tracing::Level::WARN)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}
