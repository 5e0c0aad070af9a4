//! `session-home`: has a provider's own CLI refresh the owner's login, outside any run.
//!
//! A refresh token works once, so only one refresh is ever under way, and a job that is stopped does
//! not break it off.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use fleet_confine::os;
use fleet_gateway::retry;
use jiff::Timestamp;
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    time::{sleep, timeout},
};

use super::{agents::Agent, launcher::Machine};
use crate::owner::{ChildEnv, StoredLogin};

/// How long a job waits for a CLI that refreshes only a token which is about to expire.
const MAX_WAIT: Duration = Duration::from_mins(5);
const REFRESH_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait for a refresh. Codex does not exit when one fails, so this outlasts one
/// time-out.
const PATIENCE: Duration = Duration::from_secs(30);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// The proxy variables. The refreshing CLI runs outside the boundary, so it may get them with their
/// passwords.
const NETWORK_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// The login file is unchanged, so the provider may only have been out of reach.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotRefreshed(String);

/// One CLI, and the owner's login file for it.
pub(super) struct OwnersLogin<'a> {
    pub machine: &'a Machine,
    pub agent: &'static dyn Agent,
    pub program: &'a Path,
    pub file: PathBuf,
}

impl OwnersLogin<'_> {
    /// Refreshes `login` if it would expire within `needed`, and returns the login as it then is.
    /// It is an error if the login has expired, but not if it will expire within `needed`.
    pub async fn lasting(&self, needed: Duration) -> Result<StoredLogin> {
        let login = self.agent.stored_login(&self.file)?;
        let Some(left) = login.time_left().filter(|left| *left < needed) else { return Ok(login) };
        let wait = left.saturating_sub(self.agent.refresh().acts_within);
        if wait > MAX_WAIT {
            return Ok(login);
        }
        sleep(wait).await;

        retry::within(PATIENCE, || self.refreshed(login.expiry), anyhow::Error::is::<NotRefreshed>)
            .await
    }

    async fn refreshed(&self, old_expiry: Option<Timestamp>) -> Result<StoredLogin> {
        let turn = self.wait_for_turn().await?;
        // Another job may have refreshed the login while this one waited for the lock.
        if self.agent.stored_login(&self.file)?.expiry == old_expiry {
            let refresh = refresh(self.command()?, self.agent, self.file.clone(), old_expiry, turn);
            // The refresh runs in its own task, so that it finishes even if this job is stopped.
            tokio::spawn(refresh).await??;
        }
        let login = self.agent.stored_login(&self.file)?;
        if login.time_left() == Some(Duration::ZERO) {
            let name = self.agent.program_name();
            let why =
                format!("the login has expired, and `{name}` could not refresh it; log in again");
            // Claude Code blanks a login that is rejected. Otherwise a rejection looks just like an
            // outage.
            return Err(if login.expiry == old_expiry {
                NotRefreshed(why).into()
            } else {
                anyhow!(why)
            });
        }
        Ok(login)
    }

    /// Takes the refresh lock. It is a file lock, since `run` and a node may share the login.
    async fn wait_for_turn(&self) -> Result<fs::File> {
        let lock = fs::File::create(&self.machine.login_lock).context("cannot lock the login")?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(fs::TryLockError::WouldBlock) => sleep(LOOK_EVERY).await,
                Err(error) => return Err(error).context("cannot lock the login"),
            }
        }
    }

    /// The CLI gets the owner's home, and no key that it would prefer to the login.
    fn command(&self) -> Result<(Command, tempfile::TempDir)> {
        let owner = &self.machine.owner;
        let empty = tempfile::tempdir()?;
        let home = std::env::home_dir().unwrap_or_else(|| empty.path().to_owned());
        let directory = self.agent.login_file().directory_variable;
        let passed = [owner.among(NETWORK_VARIABLES), owner.among(&[directory])].concat();
        let mut env = owner.for_child(ChildEnv(passed.into_iter().collect()), &home, empty.path());

        let refresh = self.agent.refresh();
        for (name, value) in refresh.variables {
            env.set(name, value);
        }
        let mut command = Command::new(self.program);
        command.args(refresh.args).env_clear().envs(env.0).current_dir(empty.path());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok((command, empty))
    }
}

/// Only the file tells whether it worked: a CLI can answer with an error after a good refresh.
async fn refresh(
    (mut command, _its_directory): (Command, tempfile::TempDir),
    agent: &'static dyn Agent,
    file: PathBuf,
    old_expiry: Option<Timestamp>,
    _turn: fs::File,
) -> Result<()> {
    let mut child = os::spawn(&mut command).context("cannot start the CLI to refresh its login")?;
    let mut input = child.process.stdin.take().context("the CLI has no input")?;
    // A CLI that has ended already leaves the file as it is, and that is reported.
    let _ = input.write_all(agent.refresh().input.as_bytes()).await;

    let until_changed = async {
        // A file that is being written may not parse. One that was blanked has an expiry too.
        while !agent.stored_login(&file).is_ok_and(|login| login.expiry != old_expiry) {
            sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        _ = timeout(REFRESH_TIMEOUT, until_changed) => (),
        _ = child.process.wait() => (),
    }
    drop(input);
    let _ = timeout(EXIT_TIMEOUT, child.process.wait()).await;
    Ok(())
}
