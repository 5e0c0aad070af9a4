//! The redactor, which looks for every spelling of each secret, against `rg -F`, which looks for one.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use fleet_node::report::Redactor;

use crate::compare;

const SECRETS: usize = 100;
const MEBIBYTES: usize = 64;

pub async fn against_ripgrep() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut secret = |_| (0..rng.usize(20..=40)).map(|_| rng.alphanumeric()).collect::<String>();
    let secrets: Vec<_> = (0..SECRETS).map(&mut secret).collect();
    // Prose and code, as in a log. The node masks a mebibyte at a time; each holds one secret.
    let manual = [include_str!("../../../conformance/SPEC.md"), include_str!("jobs.rs")].concat();
    let filler = manual.repeat((1 << 20) / manual.len() + 1);
    let filler = &filler[..filler.floor_char_boundary(1 << 20)];
    let windows: Vec<_> =
        secrets[..MEBIBYTES].iter().map(|it| format!("{filler}\n{it}\n")).collect();

    let dir = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR")))?;
    fs::write(dir.path().join("secrets"), secrets.join("\n"))?;
    fs::write(dir.path().join("log"), windows.concat())?;
    let ours = async || {
        let (started, redactor) = (Instant::now(), Redactor::default());
        secrets.iter().for_each(|secret| redactor.learn(secret));
        ensure!(windows.iter().all(|it| redactor.clean(it).as_str().ends_with("\n[redacted]\n")));
        Ok(started.elapsed())
    };
    let theirs = async || {
        let (started, mut rg) = (Instant::now(), Command::new("rg"));
        let found =
            rg.args(["-F", "-c", "-f", "secrets", "log"]).current_dir(dir.path()).output()?;
        ensure!(found.stdout == format!("{MEBIBYTES}\n").as_bytes(), "{found:?}");
        Ok(started.elapsed())
    };
    compare("Redacting 64 MiB against `rg -F`", 4.0, 7, ours, theirs).await
}
