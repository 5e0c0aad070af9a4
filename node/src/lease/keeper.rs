//! `lease-fence`: keeps one lease alive, and knows when it is lost.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::platform::{
    self,
    wire::{Claim, JobView},
};

/// The run stops this long before the platform could hand the job to another node.
const STOP_MARGIN: Duration = Duration::from_secs(8);
/// A push starts only with this much of the lease left, or a third of a lease that is short.
const PUSH_MARGIN: Duration = Duration::from_secs(60);
const RENEWALS_PER_TERM: u32 = 3;
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// If the wall clock has gone this much further than the node has run, the machine has slept.
const MAX_CLOCK_DRIFT: Duration = Duration::from_secs(5);

/// This node's hold on one job.
pub struct Lease<L> {
    lessor: L,
    pub claim: Claim,
    /// How long each renewal asks for.
    ttl: Duration,
    term: Arc<Mutex<Term>>,
}

/// Proof that the platform confirmed the lease with enough time left to push.
pub struct LeaseLive {
    last_start: Instant,
}

impl LeaseLive {
    /// For how much longer a push may start.
    pub fn patience(&self) -> Duration {
        self.last_start.saturating_duration_since(Instant::now())
    }
}

/// Why the node must give up a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    #[error("the job was cancelled")]
    Cancelled,
    /// The job has been leased again, to this node or another.
    #[error("the lease is stale")]
    Stale,
    #[error("the lease could not be renewed in time")]
    Expired,
    /// The lease ran out while the machine slept.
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
    /// Whether the job is left unreported. A reported failure is final, whereas a job whose lease
    /// simply lapses goes to another attempt.
    pub fn is_silent(self) -> bool {
        matches!(self, Self::Stale | Self::TooShortToPush | Self::DiskBelowFloor)
    }
}

/// What a lease needs from outside.
pub trait Lessor {
    async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>, platform::Error>;

    /// Unlike [`Instant`], this moves on while the machine sleeps.
    fn wall_clock(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// What came of a renewal that did not lose the lease.
enum Renewal {
    Confirmed,
    /// The platform gave no answer either way, so the last confirmed term still holds.
    Unanswered,
}

impl<L: Lessor> Lease<L> {
    /// The lease that `job` has just been given with.
    pub fn new(lessor: L, job: &JobView, ttl: Duration) -> Result<Self, Lost> {
        let term = Arc::new(Mutex::new(Term::starting(lessor.wall_clock(), job, ttl)?));
        Ok(Self { lessor, claim: job.claim(), ttl, term })
    }

    /// The same lease, renewed through another lessor.
    pub fn through<Other>(&self, lessor: Other) -> Lease<Other> {
        Lease { lessor, claim: self.claim, ttl: self.ttl, term: self.term.clone() }
    }

    /// How long the last confirmed term lets a request be tried again.
    pub fn patience(&self) -> Duration {
        self.time_left().unwrap_or_default().saturating_sub(STOP_MARGIN)
    }

    /// Renews the lease until it is lost.
    pub async fn keep(&self) -> Lost {
        // The expiry is watched apart from the renewals, so that a request that hangs cannot carry
        // the run past it.
        tokio::select! {
            lost = self.renew_until_lost() => lost,
            lost = self.wait_for_expiry() => lost,
        }
    }

    /// Asks the platform once more, just before a push. If it is silent, the last confirmed expiry
    /// decides.
    pub async fn fence(&self) -> Result<LeaseLive, Lost> {
        self.renew().await?;
        match self.time_left()?.saturating_sub(self.push_margin()) {
            Duration::ZERO => Err(Lost::TooShortToPush),
            spare => Ok(LeaseLive { last_start: Instant::now() + spare }),
        }
    }

    fn push_margin(&self) -> Duration {
        (self.ttl / RENEWALS_PER_TERM).clamp(STOP_MARGIN, PUSH_MARGIN)
    }

    async fn renew_until_lost(&self) -> Lost {
        let mut last = Renewal::Confirmed;
        loop {
            let pause = match last {
                Renewal::Confirmed => self.term().length / RENEWALS_PER_TERM,
                Renewal::Unanswered => Duration::ZERO,
            };
            sleep(pause.max(MIN_RENEWAL_INTERVAL)).await;

            match self.renew().await {
                Ok(renewal) => last = renewal,
                Err(lost) => return lost,
            }
        }
    }

    /// Polls, because a timer does not count the time for which the machine sleeps.
    async fn wait_for_expiry(&self) -> Lost {
        loop {
            if let Err(lost) = self.time_left() {
                return lost;
            }
            sleep(EXPIRY_CHECK_INTERVAL).await;
        }
    }

    /// Goes by whichever of the two clocks says that more time has passed.
    fn time_left(&self) -> Result<Duration, Lost> {
        let term = *self.term();
        let on_wall = self.lessor.wall_clock().duration_since(term.since_wall);
        let on_wall = Duration::try_from(on_wall).unwrap_or_default();
        let awake = term.since.elapsed();

        let left = term.length.saturating_sub(awake.max(on_wall));
        if left > STOP_MARGIN {
            Ok(left)
        } else if on_wall > awake + MAX_CLOCK_DRIFT {
            Err(Lost::Suspended)
        } else {
            Err(Lost::Expired)
        }
    }

    async fn renew(&self) -> Result<Renewal, Lost> {
        match self.lessor.renew(self.claim, self.ttl).await {
            Ok(job) => {
                let job = job.filter(|job| job.claim() == self.claim).ok_or(Lost::Unusable)?;
                *self.term() = Term::starting(self.lessor.wall_clock(), &job, self.ttl)?;
                Ok(Renewal::Confirmed)
            }
            // This is how the platform says that the job is no longer running on this node.
            Err(platform::Error::Unauthorized) => Err(Lost::Cancelled),
            Err(platform::Error::Stale) => Err(Lost::Stale),
            Err(_) => Ok(Renewal::Unanswered),
        }
    }

    fn term(&self) -> MutexGuard<'_, Term> {
        self.term.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        // It is never taken to be longer than was asked for, in case this machine's clock is
        // behind.
        let length = Duration::try_from(expiry.duration_since(now)).unwrap_or_default().min(ttl);
        if length <= STOP_MARGIN {
            return Err(Lost::Unusable);
        }
        Ok(Self { since: Instant::now(), since_wall: now, length })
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
        /// When each renewal was asked for, in seconds since the start.
        renewals: RefCell<Vec<u64>>,
    }

    impl Scripted {
        fn job(&self, seconds: Option<u64>, lease_generation: u64) -> JobView {
            let length = seconds.map(Duration::from_secs);
            JobView {
                id: Uuid::nil(),
                kind: String::new(),
                payload: None,
                lease_expires_at: length.map(|length| self.wall_clock() + length),
                lease_generation,
            }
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
        let lessor = Scripted {
            answer,
            started: Instant::now(),
            slept: Cell::default(),
            renewals: RefCell::default(),
        };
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
