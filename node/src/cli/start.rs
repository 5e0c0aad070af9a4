//! `start`: assembles the node and runs it until it is told to stop.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use fleet_confine::{PassedOver, os};
use fleet_git::Root;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    args::{Pace, Start},
    machine, recovery,
};
use crate::{
    config::{Config, ConfigFile},
    lease::{self, Admission, Worker},
    owner::OwnerEnv,
    platform::Platform,
    run::{Node, Turns},
};

const DEFAULT_HEARTBEAT_SECONDS: u64 = 60;
const MIN_HEARTBEAT_SECONDS: u64 = 5;
const MAX_HEARTBEAT_SECONDS: u64 = 900;

/// Returns once a stop signal has come and the running jobs have finished.
pub async fn start(
    file: ConfigFile,
    config: Config,
    platform: Platform,
    options: Start,
) -> Result<()> {
    os::guard_process().context("cannot guard the node's process")?;
    let stop_signal = os::stop_signal()?;
    start_logging();
    let worker = assemble(file, config, platform, options).await?;

    let stop = CancellationToken::new();
    let signalled = async {
        stop_signal.await;
        stop.cancel();
    };
    tokio::join!(signalled, worker.run(stop.clone()));
    info!("stopped");
    Ok(())
}

/// Logs to standard error: as text on a terminal, and as lines of JSON elsewhere.
fn start_logging() {
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        // A full disk or a closed pipe must not take the node down with its log.
        .log_internal_errors(false);

    if io::stderr().is_terminal() {
        log.init();
    } else {
        log.json().with_span_list(false).init();
    }
}

async fn assemble(
    file: ConfigFile,
    config: Config,
    platform: Platform,
    options: Start,
) -> Result<Worker> {
    let Start { work, lease_ttl, max_object_cache, machine: options, review, pace } = options;
    let owner = OwnerEnv::capture();
    let settings = file.settings()?;
    let root_path = options.workspace_root(&settings)?;
    let retention = pace.retention(config.workspace_gc.clone().unwrap_or_default());
    recovery::recover(&root_path, |note| warn!(note = ?note.as_str(), "after a crash")).await;
    let mut root = Root::open(&root_path, retention.expiry())?;
    root.kept.expire();

    let quarantine = lease::quarantine_stored_in(file.clone());
    let (git, machine) =
        tokio::try_join!(owner.find_git(), options.assemble(&file, &settings, quarantine))?;
    for PassedOver { tier, reason } in &machine.boundary.passed_over {
        warn!(%tier, reason, "a stronger tier is unavailable; see `fleet-node doctor`");
    }
    // An unconfined run could read and poison the cache.
    root.objects.resize(if machine.boundary.confines() {
        u64::from(max_object_cache) << 20
    } else {
        0
    });

    let clis = options.clis(&owner);
    let providers: Vec<_> = clis.iter().map(|cli| cli.provider).collect();
    let (extra, selection) = (&config.extra_capabilities, &config.capability_selection);
    let description = machine::describe(&providers, extra.as_deref(), selection.as_deref())?;
    info!(
        node = %config.node_id,
        tier = %machine.boundary.tier,
        ?providers,
        takes_work = work,
        "started"
    );

    let node = Node {
        client: platform.client.clone(),
        machine,
        git,
        root,
        clis,
        review: review.review(&settings.allowed)?,
        turns: Turns::default(),
    };
    Ok(Worker {
        node: Arc::new(node),
        platform,
        config: file,
        description,
        heartbeat_interval: heartbeat_interval(&pace, &config),
        admission: Admission::new(pace.limits(config.limits.unwrap_or_default()), root_path)?,
        lease_ttl: Duration::from_secs(lease_ttl),
        takes_work: work,
        demands: Arc::default(),
    })
}

/// A stored interval may have been written by hand, so it is brought within the flag's range.
fn heartbeat_interval(pace: &Pace, config: &Config) -> Duration {
    let stored = config.heartbeat_interval_ms.map(|milliseconds| milliseconds / 1000);
    let seconds = pace.heartbeat_interval.or(stored).unwrap_or(DEFAULT_HEARTBEAT_SECONDS);
    Duration::from_secs(seconds.clamp(MIN_HEARTBEAT_SECONDS, MAX_HEARTBEAT_SECONDS))
}
