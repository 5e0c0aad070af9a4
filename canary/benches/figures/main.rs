//! The figures of docs/figures.md. Each is a ratio of medians from one run, taken in turns, so that
//! it says something on any machine. `ci/bench` runs this; arguments choose among the parts.

mod jobs;
mod redaction;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Duration;

use anyhow::Result;

#[tokio::main]
async fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let wants = |part: &str| chosen.is_empty() || chosen.iter().any(|it| it == part);
    if wants("job") {
        for (files, rounds) in [(500, 15), (5_000, 7), (50_000, 3)] {
            jobs::lease_to_complete(files, rounds).await?;
        }
    }
    if wants("case") {
        jobs::one_case().await?;
    }
    if wants("boundary") {
        jobs::entering_a_boundary().await?;
    }
    if wants("idle") {
        jobs::idle_node().await?;
    }
    if wants("redaction") {
        redaction::against_ripgrep().await?;
    }
    Ok(())
}

/// Prints how long `ours` takes against `theirs`, of which it should take at most `most` times.
async fn compare(
    what: &str,
    most: f64,
    rounds: usize,
    mut ours: impl AsyncFnMut() -> Result<Duration>,
    mut theirs: impl AsyncFnMut() -> Result<Duration>,
) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        times[0].push(ours().await?);
        times[1].push(theirs().await?);
    }
    let [ours, theirs] = times.map(|mut times| {
        times.sort();
        times[rounds / 2]
    });
    let ratio = ours.div_duration_f64(theirs);
    let outcome = if ratio <= most { "met" } else { "MISSED" };
    println!(
        "{what}: {ours:.1?} against {theirs:.1?}, {ratio:.2} times; at most {most}: {outcome}"
    );
    Ok(())
}
