//! Renews a lease on a thread of its own, so that no work of a job's can hold a renewal up.

use std::{sync::OnceLock, thread, time::Duration};

use anyhow::{Context, Result};
use fleet_secrets::Redactor;
use tokio::{runtime, sync::watch};
use tracing::{Instrument, Span, warn};

use super::keeper::{Lease, Lessor, Lost};
use crate::platform::{
    self, Platform,
    wire::{Claim, JobView},
};

/// The platform, as a lessor whose failures are logged.
#[derive(Clone)]
pub struct Renewer {
    pub platform: Platform,
    pub redactor: Redactor,
}

impl Lessor for Renewer {
    async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>, platform::Error> {
        let answer = self.platform.renew(claim, ttl).await;
        if let Err(error) = &answer {
            warn!(error = ?self.redactor.mask(error.to_string()).as_str(), "cannot renew the lease");
        }
        answer
    }
}

/// A connection is served by the thread that opened it, so these must not be shared. They are made
/// at the first renewal, which a short job never has.
struct OverOwnConnections {
    shared: Renewer,
    own: OnceLock<Renewer>,
}

impl Lessor for OverOwnConnections {
    async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>, platform::Error> {
        let Renewer { platform, redactor } = &self.shared;
        let own = self.own.get_or_init(|| Renewer {
            platform: platform.reconnected().unwrap_or_else(|_| platform.clone()),
            redactor: redactor.clone(),
        });
        own.renew(claim, ttl).await
    }
}

/// They go on until the lease is lost, or this is dropped.
pub struct Renewals(watch::Receiver<Option<Lost>>);

impl Renewals {
    pub fn start(lease: &Lease<Renewer>, shared: Renewer) -> Result<Self> {
        let lease = lease.through(OverOwnConnections { shared, own: OnceLock::new() });
        let (loss, news) = watch::channel(None);
        let keeping = async move {
            tokio::select! {
                            biased;
                            () = loss.closed() => (),
                            lost = lease.keep() => {
             loss.send_replace(Some(lost));
            }
                        }
        };
        let keeping = keeping.instrument(Span::current());
        let run = move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(keeping))
        };
        thread::Builder::new().spawn(run).context("cannot start renewing the lease")?;
        Ok(Self(news))
    }

    /// Waits until the lease is lost. A thread that has ended renews nothing either.
    pub async fn lost(&self) -> Lost {
        let mut news = self.0.clone();
        news.wait_for(Option::is_some).await.ok().and_then(|lost| *lost).unwrap_or(Lost::Expired)
    }
}
