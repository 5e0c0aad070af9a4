//! `start`: assembles the node and runs it until it is told to stop.

use std::{io::IsTerminal, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{args::Start, machine};
use crate::{
    boundary::Quarantine,
    config::{Config, ConfigFile},
    gateway::hosts::HostRules,
    launch::env::OwnerEnv,
    lease::{Admission, Worker},
    os,
    platform::Platform,
    run::Node,
    workspace::{Root, git::Git},
};

pub async fn start(
    file: ConfigFile,
    config: Config,
    platform: Platform,
    options: Start,
) -> Result<()> {
    os::guard_process().context("cannot guard the node's process")?;
    let stop_signal = os::stop_signal()?;
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    // A full disk or a closed pipe must not take the node down with its log.
    let log = log.log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.init()
    } else {
        log.json().with_span_list(false).init()
    }

    let (machine, pace) = (&options.machine, &options.pace);
    let (owner, root_path) = (OwnerEnv::capture(), machine.workspace_root(Some(&config))?);
    let root = Root::open(&root_path, pace.retention(config.workspace_gc.unwrap_or_default()))?;
    let (git, boundary) =
        tokio::try_join!(Git::find(&owner), machine.boundary(&owner, &file, &root_path))?;
    for (tier, reason) in &boundary.passed_over {
        warn!(%tier, reason, "a stronger tier is unavailable; see `fleet-node doctor`");
    }
    let clis = machine.clis(&owner);
    let providers: Vec<_> = clis.iter().map(|(provider, _)| *provider).collect();
    let description = machine::describe(&providers, config.extra_capabilities.as_deref())?;
    info!(node = %config.node_id, tier = %boundary.tier, ?providers, takes_work = options.work, "started");

    let stored_interval = config.heartbeat_interval_ms.map(|milliseconds| milliseconds / 1000);
    let interval = pace.heartbeat_interval.or(stored_interval).unwrap_or(60).clamp(5, 900);
    let node = Node {
        quarantine: Quarantine::new(file.clone()),
        config: file,
        hosts: HostRules { public: options.allow_host, private: options.allow_private_host },
        platform,
        owner,
        git,
        root,
        boundary,
        clis,
    };
    let worker = Worker {
        node: Arc::new(node),
        description,
        admission: Admission::new(pace.limits(config.limits.unwrap_or_default()), root_path)?,
        heartbeat_interval: Duration::from_secs(interval),
        lease_ttl: Duration::from_secs(options.lease_ttl),
        takes_work: options.work,
    };

    let stop = CancellationToken::new();
    let signalled = async {
        stop_signal.await;
        stop.cancel();
    };
    tokio::join!(signalled, worker.run(stop.clone()));
    info!("stopped");
    Ok(())
}
