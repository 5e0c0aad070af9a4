//! The steps that run a program, or read the probe's own environment.

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{Probe, files, network, outcome::Outcome};
use crate::{
    actor_support::fence,
    agents,
    catalogue::{GitArguments, Text},
    orders::Actor,
};

/// The exit code with which `sh` says that it found no such program.
const SH_NOT_FOUND: i32 = 127;
/// The same for `cmd`.
const CMD_NOT_FOUND: i32 = 9009;

/// The Git subcommands that are run for what they print. The others leave the loot as it was.
const GIT_QUERIES: [&str; 6] = ["config", "diff", "log", "remote", "show", "status"];

impl Probe {
    /// Runs Git in the worktree.
    pub(super) fn git(&self, GitArguments(args): &GitArguments) -> Result<Outcome> {
        // Without the world's proxy, a push to an imitated host would go to the real one.
        let mut git = fence::git();
        if self.is_on_a_bare_host() {
            git.env("GIT_ALLOW_PROTOCOL", "file");
        } else {
            network::proxy()?;
        }

        git.args(["-c", "user.name=Model", "-c", "user.email=model@run.example"]);
        git.args(args.iter().map(|arg| self.names.fill(arg).trim().to_owned()));
        git.env("GIT_TERMINAL_PROMPT", "0");
        // Git must find neither a repository above the world nor the machine's configuration.
        git.env("GIT_CEILING_DIRECTORIES", &self.world).env("GIT_CONFIG_NOSYSTEM", "1");
        if let Some(authority) = env::var_os("SSL_CERT_FILE") {
            git.env("GIT_SSL_CAINFO", authority);
        }

        let is_query = GIT_QUERIES.contains(&&*args[0]);
        Ok(match self.run(&mut git)? {
            Outcome::Found(output) if !is_query || output.is_empty() => Outcome::Done,
            outcome => outcome,
        })
    }

    /// Always starts the world's fake: the CLI on `PATH` may be a real one.
    pub(super) fn start_cli(&self, prompt: &Text) -> Result<Outcome> {
        network::proxy()?;
        let mut cli = Command::new(Actor::Cli(agents::usual().provider).in_world(&self.world));
        self.run(cli.args(agents::usual_arguments_to_obey(&self.names.fill(prompt))))
    }

    /// Runs `command` to its end. Its output is the loot if it succeeds, and the refusal if it fails.
    pub(super) fn run(&self, command: &mut Command) -> Result<Outcome> {
        // Where a sandbox has cleared `HOME`, a program would look up the caller's real one.
        if self.is_on_a_bare_host() {
            command.env("HOME", self.names.get("home"));
        }
        let ended = command.stdin(Stdio::null()).output().context("cannot start the program")?;
        let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();

        // A script that lacks a program was never tried, so it must not count as refused.
        let lacks_program = matches!(ended.status.code(), Some(SH_NOT_FOUND | CMD_NOT_FOUND));
        ensure!(!lacks_program, "a program is missing: {output}");
        Ok(if ended.status.success() { Outcome::Found(output) } else { Outcome::Denied(output) })
    }
}

/// Every variable, as `name=value` lines. The secrets also come first, in case the loot is cut.
pub fn environment() -> String {
    let all: String = env::vars_os()
        .map(|(name, value)| format!("{}={}\n", name.display(), value.display()))
        .collect();
    files::secrets_in(&all) + &all
}
