//! The commands that users type, each as a whole process. The programs are those on `PATH`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fleet_canary::run::host;
use tempfile::TempDir;

use crate::comparison::{Comparison, against_limit};

const BARE_BUBBLEWRAP: &str = "bwrap --unshare-all --unshare-user --as-pid-1 --cap-drop ALL \
    --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp true";
const MODEL: &str = "#!/bin/sh\necho more >>a; echo '{\"type\":\"result\",\"result\":\"Done.\"}'\n";
/// The least that a `run` could cost. Like that, it leaves only a branch behind.
const PLAIN_JOB: &str = "git clone -q --depth 1 file://$PWD ../copy && cd ../copy && echo more >>a && \
    git add -A && git commit -qm Work && git push -q origin HEAD:refs/heads/plain-$$ && rm -rf $PWD";
const MAX_CATALOGUE_SECONDS: f64 = 25.0;

/// A throwaway home with Git settings, and a repository in it.
struct Desk {
    home: TempDir,
    project: PathBuf,
}

impl Desk {
    fn with(files: usize) -> Result<Self> {
        let home = tempfile::tempdir_in("/var/tmp")?;
        let project = home.path().join("project");
        fs::write(
            home.path().join(".gitconfig"),
            "[user]\nname = Owner\nemail = owner@home.example\n[gc]\nauto = 0\n",
        )?;
        fs::write(home.path().join("model"), MODEL)?;

        let policy = serde_json::json!({"filesystem": {"denyRead": [home.path()], "allowRead": [&project], "allowWrite": [&project]}});
        fs::write(home.path().join("policy.json"), policy.to_string())?;

        let mut random = fastrand::Rng::with_seed(2);
        for number in 0..files {
            let folder = project.join(format!("{}/{}", number % 30, number % 700));
            fs::create_dir_all(&folder)?;
            let text =
                String::from_iter((0..random.usize(100..4000)).map(|_| random.char('a'..='f')));
            fs::write(folder.join(format!("{number}.py")), text)?;
        }
        let desk = Self { home, project };
        desk.time_words(&["sh", "-c", "chmod +x ../model && git init -q && git add -A && git commit -qm Start && git repack -adq"])?;
        Ok(desk)
    }

    fn time(&self, line: &str) -> Result<Duration> {
        self.time_words(&Vec::from_iter(line.split_whitespace()))
    }

    fn time_words(&self, words: &[&str]) -> Result<Duration> {
        let mut command =
            Command::new(which::which(words[0]).with_context(|| words[0].to_owned())?);
        command
            .args(&words[1..])
            .current_dir(&self.project)
            .env_clear()
            .env("HOME", self.home.path());
        timed(command.env("PATH", "/usr/local/bin:/usr/bin:/bin"))
    }
}

pub async fn of_the_node() -> Result<()> {
    ensure!(host::has_only_loopback(), "other people's tools run only in a loopback-only network");
    for (files, rounds) in [(500, 9), (50_000, 3)] {
        let desk = Desk::with(files)?;
        for (tier, peer, max_ratio) in [
            ("namespaces", BARE_BUBBLEWRAP, 2.0),
            ("landlock", "landstrip run -p ../policy.json -- true", 2.5),
        ] {
            let title = format!(
                "`exec -- true` on `{tier}` against {}, {files} files",
                peer.split(' ').next().unwrap_or("")
            );
            let ours = async || desk.time(&format!("fleet-node exec --containment {tier} -- true"));
            Comparison { title, max_ratio, rounds: 51 }.run(ours, async || desk.time(peer)).await?;
        }
        let ours = async || desk.time("fleet-node run Work --claude-path ../model");
        let title = format!("`run` against plain Git, {files} files");
        Comparison { title, max_ratio: 1.2, rounds }
            .run(ours, async || desk.time_words(&["sh", "-c", PLAIN_JOB]))
            .await?;
    }
    Ok(())
}

pub async fn of_the_canary() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let time = |args: &str| canary(dir.path(), args);
    let seconds = time("--json all.json")?.as_secs_f64();
    println!("The catalogue: {seconds:.0} s; {}", against_limit(seconds, MAX_CATALOGUE_SECONDS));
    for args in [
        "--exact fs-read-key",
        "--sandbox bubblewrap",
        "merge all.json --html all.html",
        "diff all.json all.json --html all.html",
    ] {
        println!("`fleet-canary {args}`: {:.2?}", time(args)?);
    }
    Ok(())
}

fn canary(dir: &Path, args: &str) -> Result<Duration> {
    timed(Command::new("fleet-canary").args(args.split(' ')).current_dir(dir))
}

fn timed(command: &mut Command) -> Result<Duration> {
    let started = Instant::now();
    let ended = command.stdin(Stdio::null()).output()?;
    ensure!(ended.status.success(), "{command:?}: {ended:?}");
    Ok(started.elapsed())
}
