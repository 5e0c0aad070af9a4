//! The redactor, which seeks every spelling of each secret, against `rg -F`, which seeks one.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fleet_secrets::Redactor;

use crate::comparison::Comparison;

const SECRETS: usize = 100;
/// The node masks this much of an output at a time.
const WINDOW_BYTES: usize = 1024 * 1024;
/// How many windows the log has. Each ends in one secret.
const WINDOWS: usize = 64;

pub async fn against_ripgrep() -> Result<()> {
    let secrets = random_secrets();
    let filler = filler();
    let windows: Vec<_> =
        secrets[..WINDOWS].iter().map(|secret| format!("{filler}\n{secret}\n")).collect();

    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::write(dir.path().join("secrets"), secrets.join("\n"))?;
    fs::write(dir.path().join("log"), windows.concat())?;

    let ours = async || time_redactor(&secrets, &windows);
    let theirs = async || time_ripgrep(dir.path());
    let title = "Redacting 64 MiB against `rg -F`".to_owned();
    Comparison { title, max_ratio: 4.0, rounds: 7 }.run(ours, theirs).await
}

/// Strings like API keys, the same in every run.
fn random_secrets() -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut secrets = Vec::new();
    for _ in 0..SECRETS {
        let length = rng.usize(20..=40);
        secrets.push((0..length).map(|_| rng.alphanumeric()).collect());
    }
    secrets
}

/// One window of prose and code, as in a log.
fn filler() -> String {
    let sample = [include_str!("../../../conformance/SPEC.md"), include_str!("jobs.rs")].concat();
    let mut filler = sample.repeat(WINDOW_BYTES / sample.len() + 1);
    filler.truncate(filler.floor_char_boundary(WINDOW_BYTES));
    filler
}

/// The time includes learning the secrets, as `rg`'s includes compiling its patterns.
fn time_redactor(secrets: &[String], windows: &[String]) -> Result<Duration> {
    let started = Instant::now();
    let redactor = Redactor::default();
    for secret in secrets {
        redactor.learn(secret);
    }
    for window in windows {
        ensure!(redactor.mask(window).as_str().ends_with("\n[redacted]\n"));
    }
    Ok(started.elapsed())
}

/// Counts the lines of `log` that hold any line of `secrets`. Both files are in `dir`.
fn time_ripgrep(dir: &Path) -> Result<Duration> {
    let started = Instant::now();
    let found =
        Command::new("rg").args(["-F", "-c", "-f", "secrets", "log"]).current_dir(dir).output()?;
    ensure!(found.stdout == format!("{WINDOWS}\n").as_bytes(), "{found:?}");
    Ok(started.elapsed())
}
