//! Times our work against another program's.

use std::time::Duration;

use anyhow::Result;

/// A speed target. It is a ratio of two medians from one run, with the two sides taking turns, so
/// that it says something on any machine.
pub struct Comparison {
    pub title: String,
    /// The most that our time may be, as a multiple of theirs.
    pub max_ratio: f64,
    /// How often each side is timed.
    pub rounds: usize,
}

impl Comparison {
    /// Times both sides, and prints whether the target is met.
    pub async fn run(
        self,
        mut ours: impl AsyncFnMut() -> Result<Duration>,
        mut theirs: impl AsyncFnMut() -> Result<Duration>,
    ) -> Result<()> {
        let Self { title, max_ratio, rounds } = self;

        let mut our_times = Vec::new();
        let mut their_times = Vec::new();
        for _ in 0..rounds {
            our_times.push(ours().await?);
            their_times.push(theirs().await?);
        }

        let ours = median(our_times);
        let theirs = median(their_times);
        let ratio = ours.div_duration_f64(theirs);
        println!(
            "{title}: {ours:.1?} against {theirs:.1?}, {ratio:.2} times; {}",
            against_limit(ratio, max_ratio)
        );
        Ok(())
    }
}

/// Names the target, and says whether `measured` meets it.
pub fn against_limit(measured: f64, limit: f64) -> String {
    format!("at most {limit}: {}", if measured <= limit { "met" } else { "MISSED" })
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
