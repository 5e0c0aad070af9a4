//! Keeps one lease alive, and knows when it is lost.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::platform::{self, Claim, Platform, wire::JobView};

/// The run stops this long before the platform could hand the job to another node.
const STOP_MARGIN: Duration = Duration::from_secs(8);
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const PUSH_MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    #[error("the job was cancelled")]
    Cancelled,
    #[error("the lease is stale")]
    Stale,
    #[error("the lease could not be renewed in time")]
    Expired,
    #[error("lease-lapsed-while-suspended")]
    Suspended,
    #[error("the platform's lease names another job or generation, or has no time left")]
    Unusable,
    #[error("too little of the lease is left to push")]
    TooShortToPush,
    #[error("the disk is below its floor")]
    DiskBelowFloor,
}

impl Lost {
    /// A reported failure is final. These jobs should go to another attempt instead.
    pub fn is_silent(self) -> bool {
        matches!(self, Self::Stale | Self::TooShortToPush | Self::DiskBelowFloor)
    }
}

/// Proof that the platform confirmed the lease with enough time left to push.
pub struct LeaseLive(());

/// What a lease needs from outside.
pub trait Lessor {
    async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>, platform::Error>;

    /// Unlike [`Instant`], this moves on while the machine sleeps.
    fn wall_clock(&self) -> Timestamp {
        Timestamp::now()
    }
}

impl Lessor for Platform {
    async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>, platform::Error> {
        Platform::renew(self, claim, ttl).await
    }
}

pub struct Lease<L = Platform> {
    lessor: L,
    pub claim: Claim,
    ttl: Duration,
    term: Mutex<Term>,
}

/// The last time the platform confirmed the lease, on both clocks, and for how long.
#[derive(Clone, Copy)]
struct Term {
    since: Instant,
    since_wall: Timestamp,
    length: Duration,
}

impl Term {
    fn starting(now: Timestamp, job: &JobView, ttl: Duration) -> Result<Self, Lost> {
        let expiry = job.lease_expires_at.ok_or(Lost::Unusable)?;
        // Never more than was asked for, in case this machine's clock is behind.
        let length = Duration::try_from(expiry.duration_since(now)).unwrap_or_default().min(ttl);
        if length <= STOP_MARGIN {
            return Err(Lost::Unusable);
        }
        Ok(Self { since: Instant::now(), since_wall: now, length })
    }
}

impl<L: Lessor> Lease<L> {
    pub fn new(lessor: L, job: &JobView, ttl: Duration) -> Result<Self, Lost> {
        let term = Mutex::new(Term::starting(lessor.wall_clock(), job, ttl)?);
        Ok(Self { lessor, claim: job.claim(), ttl, term })
    }

    /// Renews the lease until it is lost.
    pub async fn keep(&self) -> Lost {
        let renewing = async {
            let mut confirmed = true;
            loop {
                let third = if confirmed { self.term().length / 3 } else { Duration::ZERO };
                sleep(third.max(MIN_RENEWAL_INTERVAL)).await;
                match self.renew().await {
                    Ok(answered) => confirmed = answered,
                    Err(lost) => return lost,
                }
            }
        };
        // Apart from the renewals, so that a request that hangs cannot carry the run past expiry.
        let watching = async {
            loop {
                if let Err(lost) = self.time_left() {
                    return lost;
                }
                sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! { lost = renewing => lost, lost = watching => lost }
    }

    /// Renews the lease during `work`, which finishes even if the lease is lost.
    pub async fn keep_through(&self, work: impl Future<Output = ()>) {
        tokio::pin!(work);
        tokio::select! { () = &mut work => (), _ = self.keep() => work.await }
    }

    /// Asks the platform once more. If it is silent, the last confirmed expiry decides.
    pub async fn fence(&self) -> Result<LeaseLive, Lost> {
        self.renew().await?;
        if self.time_left()? <= PUSH_MARGIN.min(self.ttl / 3).max(STOP_MARGIN) {
            return Err(Lost::TooShortToPush);
        }
        Ok(LeaseLive(()))
    }

    pub fn time_left(&self) -> Result<Duration, Lost> {
        let term = self.term();
        let on_wall = self.lessor.wall_clock().duration_since(term.since_wall);
        let on_wall = Duration::try_from(on_wall).unwrap_or_default();
        let awake = term.since.elapsed();
        match term.length.saturating_sub(awake.max(on_wall)) {
            left if left > STOP_MARGIN => Ok(left),
            _ if on_wall > awake + MIN_RENEWAL_INTERVAL => Err(Lost::Suspended),
            _ => Err(Lost::Expired),
        }
    }

    /// `false` if the platform gave no answer either way.
    async fn renew(&self) -> Result<bool, Lost> {
        match self.lessor.renew(self.claim, self.ttl).await {
            Ok(job) => {
                let job = job.filter(|job| job.claim() == self.claim).ok_or(Lost::Unusable)?;
                let term = Term::starting(self.lessor.wall_clock(), &job, self.ttl)?;
                *self.term.lock().unwrap_or_else(PoisonError::into_inner) = term;
                Ok(true)
            }
            Err(platform::Error::Unauthorized) => Err(Lost::Cancelled),
            Err(platform::Error::Stale) => Err(Lost::Stale),
            Err(error) => {
                tracing::warn!(%error, "cannot renew the lease");
                Ok(false)
            }
        }
    }

    fn term(&self) -> Term {
        *self.term.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use rstest::rstest;
    use uuid::Uuid;

    use super::*;

    const TTL: Duration = Duration::from_secs(300);

    #[derive(Clone, Copy)]
    enum Answer {
        Grant { seconds: u64, generation: u64 },
        NoExpiry,
        Unavailable,
        Hang,
    }

    struct Scripted {
        answer: Answer,
        started: Instant,
        slept: Cell<Duration>,
        renewals: RefCell<Vec<u64>>,
    }

    impl Scripted {
        fn job(&self, seconds: Option<u64>, lease_generation: u64) -> JobView {
            let lease_expires_at = seconds.map(|it| self.wall_clock() + Duration::from_secs(it));
            let kind = String::new();
            JobView { id: Uuid::nil(), kind, payload: None, lease_expires_at, lease_generation }
        }
    }

    impl Lessor for Scripted {
        async fn renew(&self, _: Claim, _: Duration) -> Result<Option<JobView>, platform::Error> {
            self.renewals.borrow_mut().push(self.started.elapsed().as_secs());
            match self.answer {
                Answer::Grant { seconds, generation } => {
                    Ok(Some(self.job(Some(seconds), generation)))
                }
                Answer::NoExpiry => Ok(Some(self.job(None, 1))),
                Answer::Unavailable => Err(platform::Error::Unavailable(anyhow::anyhow!("503"))),
                Answer::Hang => std::future::pending().await,
            }
        }

        fn wall_clock(&self) -> Timestamp {
            Timestamp::UNIX_EPOCH + self.started.elapsed() + self.slept.get()
        }
    }

    fn lease(answer: Answer) -> Lease<Scripted> {
        let (slept, renewals) = Default::default();
        let lessor = Scripted { answer, started: Instant::now(), slept, renewals };
        let job = lessor.job(Some(300), 1);
        Lease::new(lessor, &job, TTL).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn renews_every_third_of_the_term_and_not_at_the_start() {
        let lease = lease(Answer::Grant { seconds: 300, generation: 1 });
        assert!(tokio::time::timeout(Duration::from_secs(350), lease.keep()).await.is_err());
        assert_eq!(*lease.lessor.renewals.borrow(), [100, 200, 300]);
    }

    #[rstest]
    #[case::unavailable(Answer::Unavailable, Lost::Expired, 292)]
    #[case::hanging(Answer::Hang, Lost::Expired, 292)]
    #[case::other_generation(Answer::Grant { seconds: 300, generation: 2 }, Lost::Unusable, 100)]
    #[case::nearly_over(Answer::Grant { seconds: 8, generation: 1 }, Lost::Unusable, 100)]
    #[case::no_expiry(Answer::NoExpiry, Lost::Unusable, 100)]
    #[tokio::test(start_paused = true)]
    async fn is_lost(#[case] answer: Answer, #[case] why: Lost, #[case] after_seconds: u64) {
        let lease = lease(answer);
        assert_eq!(lease.keep().await, why);
        assert_eq!(lease.lessor.started.elapsed().as_secs(), after_seconds);
    }

    #[rstest]
    #[case::kept(Answer::Grant { seconds: 300, generation: 1 }, &[100, 200, 300])]
    #[case::lost(Answer::NoExpiry, &[100])]
    #[tokio::test(start_paused = true)]
    async fn a_slow_clean_up_renews_and_finishes(#[case] answer: Answer, #[case] at: &[u64]) {
        let lease = lease(answer);
        lease.keep_through(sleep(Duration::from_secs(350))).await;
        assert_eq!(*lease.lessor.renewals.borrow(), at);
        assert_eq!(lease.lessor.started.elapsed().as_secs(), 350);
    }

    #[tokio::test(start_paused = true)]
    async fn waking_past_the_deadline_loses_it() {
        let lease = lease(Answer::Grant { seconds: 300, generation: 1 });
        lease.lessor.slept.set(TTL);
        assert_eq!(lease.keep().await, Lost::Suspended);
    }

    #[rstest]
    #[case(239, None)]
    #[case(240, Some(Lost::TooShortToPush))]
    #[tokio::test(start_paused = true)]
    async fn the_fence_needs_a_minute(#[case] elapsed: u64, #[case] lost: Option<Lost>) {
        let lease = lease(Answer::Unavailable);
        sleep(Duration::from_secs(elapsed)).await;
        assert_eq!(lease.fence().await.err(), lost);
    }
}
