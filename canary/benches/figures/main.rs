//! Measures the speed and size figures of docs/figures.md.
//!
//! `ci/bench` runs this. Its arguments choose among the parts, and with none every part runs.

mod commands;
mod comparison;
mod jobs;
mod redaction;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::env;

use anyhow::Result;

#[tokio::main]
async fn main() -> Result<()> {
    // Cargo passes flags of its own, such as `--bench`.
    let chosen: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| chosen.is_empty() || chosen.iter().any(|word| word == part);

    if wants("job") {
        jobs::lease_to_complete().await?;
    }
    if wants("second") {
        jobs::second_job().await?;
    }
    if wants("env") {
        jobs::large_env_files().await?;
    }
    if wants("case") {
        jobs::one_case().await?;
    }
    if wants("commands") {
        commands::of_the_node().await?;
    }
    if wants("catalogue") {
        commands::of_the_canary().await?;
    }
    if wants("idle") {
        jobs::idle_node().await?;
    }
    if wants("redaction") {
        redaction::against_ripgrep().await?;
    }
    Ok(())
}
