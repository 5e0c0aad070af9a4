//! The node's single retry policy for transient failures.

use std::time::Duration;

use backon::{Backoff, BackoffBuilder, ExponentialBuilder, Retryable};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{StatusCode, header::HeaderMap};
use tokio::time::Instant;

/// The retry period for a request that the job can do without. It allows four attempts.
pub const BRIEFLY: Duration = Duration::from_secs(7);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Whether `status` is transient, so that a retry of the request may succeed.
pub fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
}

/// How long a server has asked its client to wait, in milliseconds, in seconds or until a date.
pub fn asked_for(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |name| Duration::try_from_secs_f64(text(name)?.parse().ok()?).ok();
    let until_a_date = || {
        let date = DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    };
    seconds("retry-after-ms").map(|it| it / 1000).or(seconds("retry-after")).or_else(until_a_date)
}

/// An endless exponential back-off that starts at one second and doubles up to a minute.
pub fn pauses() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    let doubling = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE);
    doubling.with_max_delay(LONGEST_PAUSE).without_max_times().build()
}

/// Repeats `attempt` while its error is transient. The last attempt starts within `patience`.
pub async fn within<T, E, F: Future<Output = Result<T, E>>>(
    patience: Duration,
    attempt: impl FnMut() -> F,
    may_pass: impl FnMut(&E) -> bool,
) -> Result<T, E> {
    attempt.retry(pauses_within(patience, Some(Instant::now()))).when(may_pass).await
}

/// Like [`within`], but `patience` counts from the first failure. It is for a transfer, where one
/// attempt may take longer than `patience`.
pub async fn after_the_first_fault<T, E, F: Future<Output = Result<T, E>>>(
    patience: Duration,
    attempt: impl FnMut() -> F,
    may_pass: impl FnMut(&E) -> bool,
) -> Result<T, E> {
    attempt.retry(pauses_within(patience, None)).when(may_pass).await
}

/// The back-off pauses that end within `patience` of `start`. Without a `start`, the time counts
/// from the start of the first pause.
fn pauses_within(patience: Duration, mut start: Option<Instant>) -> impl Backoff {
    pauses().map_while(move |pause| {
        let spent = start.get_or_insert_with(Instant::now).elapsed();
        let left = patience.checked_sub(spent).filter(|left| !left.is_zero())?;
        Some(pause.min(left))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(true, 200, &[0, 1, 3, 7, 15, 31, 63, 123, 183, 200])]
    #[case(true, 0, &[0])]
    #[case(false, 200, &[0])]
    #[tokio::test(start_paused = true)]
    async fn attempts(#[case] may_pass: bool, #[case] patience: u64, #[case] at: &[u64]) {
        let (started, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(started.elapsed().as_secs());
            async { Err::<(), ()>(()) }
        };
        assert!(within(Duration::from_secs(patience), attempt, |()| may_pass).await.is_err());
        assert_eq!(times, at);
    }

    #[tokio::test(start_paused = true)]
    async fn a_transfer_that_outlasts_the_patience_is_still_tried_again() {
        let (started, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(started.elapsed().as_secs());
            async {
                tokio::time::sleep(Duration::from_secs(400)).await;
                Err::<(), ()>(())
            }
        };
        assert!(after_the_first_fault(Duration::from_secs(300), attempt, |()| true).await.is_err());
        assert_eq!(times, [0, 401]);
    }

    #[rstest::rstest]
    #[case("retry-after", "20", Some(20_000))]
    #[case("retry-after", "0.5", Some(500))]
    #[case("retry-after-ms", "1500", Some(1500))]
    #[case("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT", None)]
    #[case("retry-after", "-1", None)]
    fn reads_how_long_to_wait(
        #[case] name: &'static str,
        #[case] value: &str,
        #[case] milliseconds: Option<u64>,
    ) {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        assert_eq!(asked_for(&headers), milliseconds.map(Duration::from_millis));
    }
}
