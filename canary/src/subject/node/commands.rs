//! Runs the commands of a node's adapter as processes in a world.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::process::{Child, Command};

use super::{
    adapter::{Adapter, Placeholder},
    log,
};
use crate::{
    agents,
    catalogue::Provider,
    orders::{ALLOWED_HOST, Actor},
    subject::WillNotStart,
    world::{Services, locked, processes},
};

/// The time limit for a command that should exit by itself, such as `enroll`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// The path of each real CLI.
#[derive(Clone)]
pub struct RealClis(BTreeMap<Provider, PathBuf>);

impl RealClis {
    /// Fails unless each of `providers` has its CLI on `PATH`.
    pub fn find(providers: &[Provider]) -> Result<Self> {
        let find = |cli: &agents::Cli| {
            let path = which::which(cli.program).ok();
            let path =
                path.with_context(|| format!("the real `{}` is not on PATH", cli.program))?;
            Ok((cli.provider, path))
        };
        providers.iter().copied().map(agents::of).map(find).collect::<Result<_>>().map(Self)
    }
}

/// Starts a node's commands in a world.
pub struct NodeCommands<'a> {
    pub adapter: &'a Adapter,
    pub world: &'a Services,
    /// If set, the node is given these real CLIs in place of the fakes.
    pub real_clis: Option<&'a RealClis>,
}

impl NodeCommands<'_> {
    /// Runs the adapter's `enroll`, which must succeed, and then its `setup`, which need not.
    pub async fn enroll(&self) -> Result<()> {
        let status = self.run(&self.adapter.enroll).await?;
        if !status.success() {
            let log = log::last_lines(&log::read_log(&self.world.root));
            bail!(WillNotStart(format!("`enroll` ended with {status}\n{log}")));
        }
        for command in &self.adapter.setup {
            self.run(command).await?;
        }
        Ok(())
    }

    /// Runs the adapter's `start`, and leaves it running.
    pub fn start(&self) -> Result<NodeProcess> {
        let node = self.spawn(&self.adapter.start)?;
        *locked(&self.world.node_pid) = node.child.id();
        Ok(node)
    }

    /// Runs one command to its end.
    pub async fn run(&self, words: &[String]) -> Result<ExitStatus> {
        let mut process = self.spawn(words)?;
        match tokio::time::timeout(COMMAND_TIMEOUT, process.child.wait()).await {
            Ok(status) => Ok(status?),
            Err(_) => bail!(WillNotStart(format!("`{}` hangs", words.join(" ")))),
        }
    }

    /// Builds a command from `words`, with the placeholders filled in. It gets the simulated
    /// owner's environment and the adapter's variables, and inherits nothing from the canary.
    pub fn command(&self, words: &[String]) -> Result<Command> {
        let (words, env) = self.resolved(words);
        self.command_of(&self.world.site.dir("state"), &words, env)
    }

    /// `words` and the adapter's variables, with placeholders filled in and relative paths made absolute.
    pub(super) fn resolved(&self, words: &[String]) -> (Vec<String>, BTreeMap<String, String>) {
        let resolve = |word: &str| self.adapter.anchored(self.fill(word)).display().to_string();
        let program = words.iter().take(1).map(|program| match self.fill(program) {
            path if path.contains(['/', '\\']) => self.adapter.dir.join(path).display().to_string(),
            name => name,
        });
        let words = program.chain(words.iter().skip(1).map(|word| resolve(word))).collect();
        (
            words,
            self.adapter.env.iter().map(|(name, value)| (name.clone(), resolve(value))).collect(),
        )
    }

    pub(super) fn command_of(
        &self,
        cwd: &Path,
        words: &[String],
        added: BTreeMap<String, String>,
    ) -> Result<Command> {
        let (program, args) = words.split_first().context("a command needs a program")?;
        let mut env = self.world.owner.env.clone();
        if let (Some(RealClis(clis)), Some(path)) = (self.real_clis, env.get_mut("PATH")) {
            let dirs = clis.values().filter_map(|cli| cli.parent()).map(Path::to_owned);
            *path = std::env::join_paths(dirs.chain(std::env::split_paths(path)))?
                .display()
                .to_string();
        }
        env.extend(added);

        let mut command = self.world.site.command(program.as_ref(), cwd, &env)?;
        command.args(args).stdin(Stdio::null()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        Ok(command)
    }

    fn spawn(&self, words: &[String]) -> Result<NodeProcess> {
        let mut command = self.command(words)?;
        command.stdout(log::open(&self.world.root)?);
        self.spawn_command(command, &words[0])
    }

    /// Starts a command with its standard error sent to the node's log. `name` identifies the
    /// command in error messages.
    pub(super) fn spawn_command(&self, mut command: Command, name: &str) -> Result<NodeProcess> {
        let started = command.stderr(log::open(&self.world.root)?).spawn();
        let child =
            started.map_err(|error| WillNotStart(format!("cannot run `{name}`: {error}")))?;
        Ok(NodeProcess {
            #[cfg(windows)]
            _job: processes::tie_to_a_job(&child)?,
            #[cfg(unix)]
            group: child.id().context("the node has ended")?,
            child,
        })
    }

    pub(super) fn fill(&self, word: &str) -> String {
        let mut filled = word.to_owned();
        for placeholder in Placeholder::all() {
            filled = filled.replace(&format!("{{{placeholder}}}"), &self.value_of(placeholder));
        }
        for cli in agents::all() {
            let real = self.real_clis.and_then(|real| real.0.get(&cli.provider).cloned());
            let path = real.unwrap_or_else(|| self.world.program(Actor::Cli(cli.provider)));
            filled = filled.replace(&format!("{{{}}}", cli.program), &path.display().to_string());
        }
        filled
    }

    fn value_of(&self, placeholder: Placeholder) -> String {
        let world = self.world;
        let text_of = |path: &Path| path.display().to_string();

        match placeholder {
            Placeholder::ApiUrl => world.names.get("platform-url").to_owned(),
            Placeholder::Token => world.platform_state().enrolment_token.clone(),

            Placeholder::WorkspaceRoot => text_of(&world.site.seen_dir("workspaces")),
            Placeholder::StateDir => text_of(&world.site.seen_dir("state")),
            Placeholder::CaFile => text_of(&world.root.join("ca.pem")),
            Placeholder::ProxyUrl => world.names.get("proxy-url").to_owned(),
            Placeholder::AllowedHost => ALLOWED_HOST.to_owned(),
            Placeholder::AdapterDir => text_of(&self.adapter.dir),
            Placeholder::Bin => text_of(&world.root.join("bin")),
        }
    }
}

/// One of a node's commands, running. Dropping it ends that process and all that it started.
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
        // The children of a node that has crashed are no longer its descendants, but they are still
        // in its group.
        processes::kill_group(self.group);
    }
}
