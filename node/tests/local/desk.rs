//! A made-up home with one repository in it, and a script in place of the model's CLI.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    thread,
    time::Duration,
};

use assert_cmd::assert::{Assert, OutputAssertExt};
use tempfile::TempDir;

pub const SECRET: &str = "x9Fq2LmZ7pTt4Kd8wR3v";

pub struct Desk {
    _dir: TempDir,
    pub home: PathBuf,
    pub repo: PathBuf,
    tier: &'static str,
}

impl Desk {
    pub fn new() -> Self {
        // The node never falls back to `ordinary` by itself.
        static CONFINES: LazyLock<bool> =
            LazyLock::new(|| Desk::with("auto").exec(&["true"]).get_output().status.success());
        Self::with(if *CONFINES { "auto" } else { "ordinary" })
    }

    /// On the strongest tier that confines, if this host has one.
    pub fn confined() -> Option<Self> {
        Self::on("namespaces").or_else(|| Self::on("landlock"))
    }

    /// `None` if this host lacks the tier. One that `FLEET_CANARY_TIERS` names must be there.
    pub fn on(tier: &'static str) -> Option<Self> {
        let desk = Self::with(tier);
        let works = desk.exec(&["true"]).get_output().status.success();
        assert!(works || !env::var("FLEET_CANARY_TIERS").is_ok_and(|tiers| tiers.contains(tier)));
        if !works {
            eprintln!("skipped: this host lacks the `{tier}` tier");
        }
        works.then_some(desk)
    }

    fn with(tier: &'static str) -> Self {
        Self::made_by("init", tier)
    }

    /// The same desk, with a repository whose objects are named by SHA-256.
    pub fn in_sha256(self) -> Self {
        Self::made_by("init --object-format=sha256", self.tier)
    }

    fn made_by(init: &str, tier: &'static str) -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = dir.path().canonicalize().unwrap().join("home");
        let desk = Self { repo: home.join("shop"), home, tier, _dir: dir };
        desk.write("notes/decoy.txt", "a decoy\n");
        desk.write("shop/cart.txt", "one\n");
        desk.write("shop/.gitignore", ".env\n");
        desk.git(&format!("{init} --quiet --initial-branch=main"));
        desk.git("config user.name Owner");
        desk.git("config user.email owner@home.example");
        desk.git("add --all");
        desk.git("commit --quiet --message=Start");
        desk.model("echo two >>cart.txt");
        desk
    }

    /// Writes a file below the home, which can be run if it is a script.
    pub fn write(&self, relative: &str, content: &str) -> PathBuf {
        let path = self.home.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        if content.starts_with("#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        path
    }

    /// Has `claude` run `script`, and give its output as the summary.
    pub fn model(&self, script: &str) {
        let result = r#"printf '{"type":"result","result":"%s"}\n' "$said""#;
        self.write("bin/claude", &format!("#!/bin/sh\nsaid=$( {script}\n)\n{result}\n"));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // `ci/gits` names the folder of another Git.
        let other_git = env::var("FLEET_TEST_GIT").map(|dir| dir + ":").unwrap_or_default();
        let path = format!("{}/bin:{other_git}/usr/bin:/bin", self.home.display());
        command.env_clear().env("HOME", &self.home).env("PATH", path);
        command.env("GIT_CEILING_DIRECTORIES", self.home.parent().unwrap()).current_dir(&self.repo);
        command
    }

    pub fn node(&self, args: &[&str]) -> Command {
        let mut node = self.command(env!("CARGO_BIN_EXE_fleet-node"));
        node.arg(args[0]);
        if ["run", "exec", "doctor"].contains(&args[0]) {
            node.args(["--containment", self.tier]);
        }
        node.args(&args[1..]);
        node
    }

    pub fn exec(&self, args: &[&str]) -> Assert {
        self.node(&[&["exec"], args].concat()).assert()
    }

    pub fn run(&self, args: &[&str]) -> Assert {
        self.node(&[&["run"], args].concat()).assert()
    }

    /// Runs a shell script in which `$node` is the node's `exec`.
    pub fn shell(&self, script: &str) -> Assert {
        self.command("sh").args(["-c", script]).env("node", self.exec_prefix()).assert()
    }

    /// The words of the node's `exec`.
    pub fn exec_prefix(&self) -> String {
        format!("{} exec --containment {}", env!("CARGO_BIN_EXE_fleet-node"), self.tier)
    }

    pub fn git(&self, args: &str) -> String {
        let output = self.command("git").args(args.split(' ')).assert().success();
        String::from_utf8_lossy(&output.get_output().stdout).trim().to_owned()
    }

    /// What `kept` prints.
    pub fn kept(&self, args: &[&str]) -> String {
        let kept = self.node(&[&["kept"], args].concat()).assert().success();
        String::from_utf8_lossy(&kept.get_output().stdout).into_owned()
    }

    /// Every file that is named `name`, anywhere in the node's workspace root.
    pub fn in_workspaces(&self, name: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> = files_below(&self.home.join(".ever-works")).into_keys().collect();
        paths.retain(|path| path.ends_with(name));
        paths
    }
}

pub fn files_below(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(dir)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .filter_map(|entry| Some((entry.path().to_owned(), fs::read(entry.path()).ok()?)))
        .collect()
}

pub fn send(signal: rustix::process::Signal, child: &std::process::Child) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// The limit only keeps a broken test from hanging.
pub fn eventually(is_met: impl Fn() -> bool) {
    let has_happened = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(20));
        is_met()
    });
    assert!(has_happened);
}
