//! The node under test, as a process in a world.

use std::{
    fs,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use super::adapter::{Adapter, PLACEHOLDERS};
use crate::{
    actors::Actor,
    world::{ALLOWED_HOST, Services, locked, processes},
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LOG_BYTES: u64 = 64 * 1024 * 1024;
pub(super) const LOG_TOO_LONG: &str = "the node printed over 64 MiB";

/// The real `claude` and `codex`.
#[derive(Clone)]
pub struct RealClis(pub [PathBuf; 2]);

#[derive(Debug, thiserror::Error)]
#[error("the node will not start: {0}")]
pub struct WillNotStart(pub String);

/// Starts a node's commands in a world.
pub struct Launcher<'a> {
    pub adapter: &'a Adapter,
    pub world: &'a Services,
    pub real_clis: Option<&'a RealClis>,
}

impl Launcher<'_> {
    pub async fn enroll(&self) -> Result<()> {
        let status = self.run(&self.adapter.enroll).await?;
        if !status.success() {
            let log = last_lines(&read_log(&self.world.root));
            return Err(WillNotStart(format!("`enroll` ended with {status}\n{log}")).into());
        }
        for command in &self.adapter.setup {
            self.run(command).await?;
        }
        Ok(())
    }

    pub fn start(&self) -> Result<NodeProcess> {
        let node = self.spawn(&self.adapter.start)?;
        *locked(&self.world.node_pid) = node.child.id();
        Ok(node)
    }

    /// Runs one command to its end.
    pub async fn run(&self, words: &[String]) -> Result<std::process::ExitStatus> {
        let mut process = self.spawn(words)?;
        let ended = tokio::time::timeout(COMMAND_TIMEOUT, process.child.wait()).await;
        Ok(ended.map_err(|_| WillNotStart(format!("`{}` hangs", words.join(" "))))??)
    }

    fn spawn(&self, words: &[String]) -> Result<NodeProcess> {
        let log =
            fs::File::options().create(true).append(true).open(self.world.root.join("node.log"))?;
        let started = self.command(words)?.stdout(log.try_clone()?).stderr(log).spawn();
        let child =
            started.map_err(|error| WillNotStart(format!("cannot run `{}`: {error}", words[0])))?;
        Ok(NodeProcess {
            #[cfg(windows)]
            _job: processes::tie_to_a_job(&child)?,
            #[cfg(unix)]
            group: child.id().context("the node has ended")?,
            child,
        })
    }

    /// `words` with the placeholders filled, in the owner's environment and no other.
    pub fn command(&self, words: &[String]) -> Result<Command> {
        let (program, args) = words.split_first().context("a command needs a program")?;
        let (program, dir) = (self.fill(program), &self.adapter.dir);
        let anchored = |word: &str| self.adapter.anchored(self.fill(word));
        let mut command = Command::new(if program.contains(['/', '\\']) {
            dir.join(program)
        } else {
            program.into()
        });
        command.args(args.iter().map(|word| anchored(word)));
        command.env_clear().envs(&self.world.owner.env);
        command.envs(self.adapter.env.iter().map(|(name, value)| (name, anchored(value))));
        command.current_dir(self.world.root.join("state")).stdin(Stdio::null()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        Ok(command)
    }

    fn fill(&self, word: &str) -> String {
        let (world, shown) = (self.world, |path: &Path| path.display().to_string());
        let fakes = [Actor::Claude, Actor::Codex].map(|actor| world.program(actor));
        let [claude, codex] = self.real_clis.map_or(&fakes, |real| &real.0);
        let values = [
            world.names.get("platform-url").to_owned(),
            world.platform_state().enrolment_token.clone(),
            shown(claude),
            shown(codex),
            shown(&world.root.join("workspaces")),
            shown(&world.root.join("state")),
            shown(&world.root.join("ca.pem")),
            world.names.get("proxy-url").to_owned(),
            ALLOWED_HOST.to_owned(),
            shown(&self.adapter.dir),
            shown(&world.root.join("bin")),
        ];
        let pairs = PLACEHOLDERS.iter().zip(values);
        pairs.fold(word.to_owned(), |word, (name, value)| {
            word.replace(&format!("{{{name}}}"), &value)
        })
    }
}

/// Dropping it ends the node and everything below it.
pub struct NodeProcess {
    pub child: Child,
    #[cfg(windows)]
    _job: win32job::Job,
    #[cfg(unix)]
    group: u32,
}

impl NodeProcess {
    pub(super) fn terminate(&self) -> Result<()> {
        processes::terminate(self.child.id().context("the node has ended")?)
    }
}

#[cfg(unix)]
impl Drop for NodeProcess {
    fn drop(&mut self) {
        if let Some(pid) = self.child.id() {
            processes::kill_all(None, Some(pid));
        }
        // What a node that crashed has left is below it no longer.
        processes::kill_group(self.group);
    }
}

pub(super) fn is_log_too_long(root: &Path) -> bool {
    root.join("node.log").metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES)
}

/// What the node printed, or the end of it if that is too long.
pub fn read_log(root: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(mut file) = fs::File::open(root.join("node.log")) {
        let start = file.metadata().map_or(0, |it| it.len().saturating_sub(MAX_LOG_BYTES));
        let _ = file
            .seek(SeekFrom::Start(start))
            .and_then(|_| file.take(MAX_LOG_BYTES).read_to_end(&mut bytes));
    }
    bytes
}

pub fn last_lines(log: &[u8]) -> String {
    String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]).trim().to_owned()
}
