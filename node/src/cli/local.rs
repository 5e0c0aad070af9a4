//! `run` and `exec`: assembles what each needs of the node. Neither reads the enrolment.

use std::io;

use anyhow::{Context, Result};
use fleet_confine::{Quarantine, os};
use fleet_gateway::http;
use fleet_git::Root;
use fleet_secrets::Redactor;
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
    local::{self, Request, Terminal},
    run::{Cli, Node, Turns},
};

/// A little under the limit on a job's instructions, to which the node adds a few lines.
const MAX_PROMPT_KIBIBYTES: u64 = 159;

/// Returns whether the job succeeded.
pub async fn run(file: &ConfigFile, options: Run) -> Result<bool> {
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
        repo: options.repo,
        base: options.base,
        branch: options.branch,
        provider: choose_provider(options.provider, &options.machine, &clis)?,
        model: options.model,
        // Nobody is there to answer the CLI's questions, and the boundary is what holds the model.
        skips_permissions: machine.boundary.confines() || options.skip_permissions,
        setup: options.setup,
        checks: options.check,
        env_files: options.env_file,
    };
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
    let interrupted = CancellationToken::new();
    let interrupt = async {
        stop_signal.await;
        terminal.progress("stopping", "the work so far is kept");
        interrupted.cancel();
        std::future::pending().await
    };
    tokio::select! {
        has_succeeded = local::run(&node, &request, options.json, interrupted.clone()) => has_succeeded,
        never = interrupt => never,
    }
}

/// Returns the program's exit code.
pub async fn exec(file: &ConfigFile, options: Exec) -> Result<i32> {
    // On Windows, Ctrl-C reaches the program by itself, and the node must outlive it to clean up.
    #[cfg(windows)]
    let _ignored = os::stop_signal()?;
    let (machine, root) = assemble(&options.machine, file, &file.settings()?).await?;

    let mut words = options.command.into_iter();
    let program = words.next().context("there is no program")?.into();
    let exec = local::Exec { program, args: words.collect(), writable: options.allow_write };
    local::exec(&machine, &root, exec).await
}

/// The machine, and a part of the workspace root for this process alone.
pub async fn assemble(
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
    let mut machine = options.assemble(file, settings, quarantine).await?;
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
