//! The model step. Control 3: the prompt goes on standard input, and every argument is typed.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{
    Launcher, Outcome, claude, codex,
    env::ChildEnv,
    login::{self, LentLogin, Loan},
};
use crate::{
    boundary::{Ending, Finished, Invocation, Output, Program},
    gateway::{Bridge, Broker, Gateway, Proxy},
    job::{Execution, PermissionMode, Provider, names::ServerName},
    report::{ModelResult, ModelStatus},
    workspace::{Checkout, tree},
};

const MAX_STDOUT_BYTES: usize = 8 * 1024 * 1024;
const MAX_SUMMARY_BYTES: usize = 64 * 1024;
const OUTPUT_TAIL_BYTES: usize = 8 * 1024;
const MAX_ID_BYTES: usize = 200;

pub struct ModelStep {
    pub result: ModelResult,
    pub shared_login: bool,
    pub refused_hosts: Vec<String>,
}

/// What a provider's module needs in order to configure its CLI.
pub(super) struct Setting<'a> {
    pub execution: &'a Execution,
    pub root: &'a Path,
    pub mounts: &'a [Checkout],
    /// Made for this step alone, so that no earlier command has written to it.
    pub config_dir: &'a Path,
    pub broker: Option<(&'a Broker, String)>,
    pub bridge: Option<(&'a ServerName, String)>,
    pub is_confined: bool,
}

impl Launcher<'_> {
    pub async fn run_model(
        &self,
        execution: &Execution,
        bridge: Option<(&ServerName, Arc<Bridge>)>,
        loan: &Loan,
    ) -> Result<ModelStep> {
        let (node, provider) = (self.node, execution.provider);
        let program = node.cli(provider)?.to_owned();
        let config_dir = self.dir.fresh("cli")?;
        let mut requested = node.owner.requested(&execution.env_passthrough, self.grants);
        let credential = login::take_credential(provider, &mut requested, &node.owner);
        login::withhold_credentials(&mut requested, self.grants);
        let lent = login::login_file(provider, &node.owner)
            .filter(|_| credential.is_none())
            .map(|file| LentLogin::lend(file, provider, &config_dir, self.redactor))
            .transpose()?;
        let shared_login = lent.is_some();
        loan.hold(lent);
        let broker = credential
            .map(|it| Broker::new(node.platform.client.clone(), it, self.redactor.clone()));
        let (broker, proxy) = (broker.map(Arc::new), self.model_proxy(provider, shared_login));

        let mut gateway = Gateway::bind()?;
        gateway.services.bridge = bridge.as_ref().map(|(_, bridge)| bridge.clone());
        gateway.services.broker.clone_from(&broker);
        gateway.services.proxy.clone_from(&proxy);
        let setting = Setting {
            execution,
            root: self.root,
            mounts: self.mounts(),
            config_dir: &config_dir,
            broker: broker.as_deref().map(|broker| (broker, gateway.url(Broker::PATH))),
            bridge: bridge.map(|(name, bridge)| (name, gateway.url(&bridge.path))),
            is_confined: node.boundary.is_hardened(),
        };
        let invocation =
            self.invocation(program, &setting, self.environment(requested, &gateway))?;

        let output = Output::new(MAX_STDOUT_BYTES);
        let finished = node.boundary.run(invocation, gateway, execution.timeout(), output).await;
        loan.end(self.redactor, &node.quarantine.end_strays().await?);
        tree::remove(&config_dir).context("cannot remove the CLI's directory")?;

        let refused_hosts = proxy.iter().flat_map(|proxy| proxy.refused()).collect();
        Ok(ModelStep { result: self.result(provider, finished), shared_login, refused_hosts })
    }

    /// A CLI that holds its own login must reach its provider.
    fn model_proxy(&self, provider: Provider, holds_login: bool) -> Option<Arc<Proxy>> {
        let mut rules = self.node.hosts.clone();
        let hosts = login::provider_hosts(provider).iter().filter(|_| holds_login);
        rules.public.extend(hosts.filter_map(|host| host.parse().ok()));
        self.proxy.as_ref().map(|_| Arc::new(Proxy::new(rules)))
    }

    fn invocation(
        &self,
        path: PathBuf,
        setting: &Setting,
        mut env: ChildEnv,
    ) -> Result<Invocation> {
        let args = match setting.execution.provider {
            Provider::ClaudeCode => claude::configure(setting, &mut env),
            Provider::Codex => codex::configure(setting, &mut env),
        };
        let mut access = self.access();
        if setting.execution.permission_mode() == PermissionMode::Plan {
            let is_scratch = |path: &PathBuf| *path == self.home || *path == self.temp;
            access.read.extend(access.write.extract_if(.., |path| !is_scratch(path)));
        }
        access.write.push(setting.config_dir.to_owned());
        Ok(Invocation {
            program: Program::File { path, args: args.context("cannot configure the CLI")? },
            cwd: self.root.to_owned(),
            env: env.0,
            stdin: self.prompt(&setting.execution.instructions),
            access,
        })
    }

    /// The first line keeps a task that starts with `/` from being run as a command of the CLI.
    fn prompt(&self, instructions: &str) -> String {
        let mut header = String::from("A task for this fleet node follows.\n");
        for name in ["CLAUDE.md", "AGENTS.md"] {
            if self.root.join(name).symlink_metadata().is_ok() {
                header +=
                    &format!("The repository has notes in {name}; read it as an ordinary file.\n");
            }
        }
        for note in self.checkouts.iter().flat_map(Checkout::notes) {
            header += &format!("Note on {note}.\n");
        }
        format!("{header}\n{instructions}")
    }

    fn result(&self, provider: Provider, mut finished: Finished) -> ModelResult {
        let outcome = Outcome::parse(provider, finished.output.stdout.raw());
        let clean = |text: Option<String>| text.and_then(|it| self.redactor.clean(it).non_empty());
        let summary = clean(outcome.summary).map(|summary| summary.tail(MAX_SUMMARY_BYTES));
        let status = match finished.ending {
            Ending::Exited(0) if !outcome.failed => ModelStatus::Succeeded,
            Ending::Exited(_) | Ending::Killed(_) => ModelStatus::Failed,
            Ending::TimedOut => ModelStatus::Timeout,
            Ending::NotStarted(_) => ModelStatus::Error,
        };
        let needs_tail = summary.is_none() || finished.ending.exit_code().is_none();
        ModelResult {
            provider,
            status,
            exit_code: finished.ending.exit_code(),
            duration_ms: finished.duration.as_millis(),
            output_tail: needs_tail
                .then(|| finished.log(self.redactor, OUTPUT_TAIL_BYTES))
                .and_then(|tail| tail.non_empty()),
            summary,
            session_id: clean(outcome.session_id).map(|id| id.head(MAX_ID_BYTES)),
            model_id: clean(outcome.model_id).map(|id| id.head(MAX_ID_BYTES)),
            usage: outcome.usage,
        }
    }
}
