//! The model step. `stdin-prompt`: the prompt goes on standard input, and every argument is typed.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use fleet_confine::{Ending, Finished, Invocation, Output, Program, Streams, time_out_after};
use fleet_gateway::{Bridge, Broker, Gateway, Services};
use fleet_git::{Checkout, tree};
use fleet_secrets::{Clean, Redactor};

use super::{
    agents::{self, Agent, BridgeAddress, BrokerAddress, CliOptions, Outcome},
    credentials::{from_login, take_credential, withhold_credentials},
    launcher::Launcher,
    log::log_of,
    refresh::OwnersLogin,
};
use crate::{
    job::{Execution, PermissionMode, Provider, names::ServerName},
    owner::{ChildEnv, StoredLogin},
    report::{ModelResult, ModelStatus},
};

const MAX_STDOUT_BYTES: usize = 8 * 1024 * 1024;
const MAX_SUMMARY_BYTES: usize = 64 * 1024;
const OUTPUT_TAIL_BYTES: usize = 8 * 1024;
const MAX_ID_BYTES: usize = 200;
/// How much longer than the model's time limit a login should last.
const LOGIN_MARGIN: Duration = Duration::from_mins(1);

/// What to run as the model.
#[derive(Clone, Copy)]
pub struct ModelStep<'a> {
    pub execution: &'a Execution,
    /// The CLI of the execution's provider.
    pub program: &'a Path,
    /// The owner's policy takes from the CLI its tools that run code or fetch pages.
    pub is_restricted: bool,
    /// What the broker reaches the provider with.
    pub client: &'a reqwest::Client,
    pub watcher: Option<Watcher>,
}

/// Is shown each thing that the model does, with a label. The text has not been masked.
pub type Watcher = fn(&Redactor, &str, &str);

/// The MCP server that a model is given.
pub struct Tools<'a> {
    pub server_name: &'a ServerName,
    pub bridge: Arc<Bridge>,
}

impl Launcher<'_> {
    /// Runs the model's CLI. A CLI that fails is a result like any other, and no error.
    pub async fn run_model(
        &mut self,
        step: ModelStep<'_>,
        tools: Option<Tools<'_>>,
    ) -> Result<ModelResult> {
        let execution = step.execution;
        let agent = agents::of(execution.provider);
        let owner = &self.machine.owner;
        let config_dir = self.site.dir.fresh("cli")?;

        let mut requested = owner.requested(&execution.env_passthrough, self.site.grants);
        let mut passed = ChildEnv(self.machine.passed.secrets.clone());
        let in_a_variable =
            take_credential(agent, [&mut passed, &mut requested], &self.machine.passed, owner)?;
        withhold_credentials(&mut requested, self.site.grants);
        requested.0.extend(passed.0);
        let (mut credential, mut login_settings) = (in_a_variable, Vec::new());
        if credential.is_none()
            && let Some(login) = self.stored_login(agent, step).await?
        {
            credential = Some(from_login(&login, agent, &self.machine.passed, owner)?);
            login_settings = login.settings;
        }

        let broker = credential.map(|credential| {
            let mut broker = Broker::new(step.client.clone(), credential, self.redactor.clone());
            if let (Some(show), redactor) = (step.watcher, self.redactor.clone()) {
                broker.on_wait = Box::new(move |pause| {
                    show(
                        &redactor,
                        "retry",
                        &format!("a rate limit; waiting {} s", pause.as_secs()),
                    )
                });
            }
            Arc::new(broker)
        });
        let bridge = tools.as_ref().map(|tools| tools.bridge.clone());
        let services = Services { bridge, broker: broker.clone(), proxy: None };
        let (gateway, mut env) = self.surround(requested, services)?;
        login_settings.iter().for_each(|(name, value)| env.set(name, value));
        let cwd = self.directory_below(self.site.root, execution.cwd.as_deref())?;
        let options = self.cli_options(step, (&cwd, &config_dir), &gateway, tools.as_ref());
        let invocation = self.invocation(agent, step.program, &options, env)?;
        let mut output = Output::keeping_stdout(MAX_STDOUT_BYTES);
        if let (Some(show), redactor) = (step.watcher, self.redactor.clone()) {
            output.stdout.follow(Box::new(move |line| {
                for (label, text) in
                    agent.activity(&serde_json::from_slice(line).unwrap_or_default())
                {
                    show(&redactor, label, &text);
                }
            }));
        }
        let limit = time_out_after(execution.timeout());
        let finished = self.run(invocation, gateway, limit, output).await?;

        let withheld = broker.map(|broker| broker.withheld()).unwrap_or_default();
        if !withheld.is_empty() {
            let parts = Vec::from_iter(withheld).join("; ");
            self.exposure.model_notes.push(format!(
                "the broker forwards only what it knows, and kept from the provider {parts}"
            ));
        }
        // No later command finds what the CLI wrote there.
        tree::remove(&config_dir).context("cannot remove the CLI's directory")?;
        Ok(self.model_result(execution.provider, finished))
    }

    /// What the CLI's login file holds, if there is one. A subscription's is refreshed first.
    async fn stored_login(
        &mut self,
        agent: &'static dyn Agent,
        step: ModelStep<'_>,
    ) -> Result<Option<StoredLogin>> {
        let (machine, place) = (self.machine, agent.login_file());
        let Some(file) = place.find(&machine.owner) else { return Ok(None) };

        let limit = step.execution.timeout();
        let owners = OwnersLogin { machine, agent, program: step.program, file };
        let lasting = owners.lasting(limit + LOGIN_MARGIN);
        let login =
            self.site.interrupted.run_until_cancelled(lasting).await.context("interrupted")??;
        place.teach(&machine.owner, self.redactor);
        if let Some(left) = login.time_left().filter(|left| *left < limit) {
            self.exposure.model_notes.push(format!(
                "the login had {} s left, less than the model's time limit, and could not be \
                 refreshed yet; if the model was cut off, its work so far is in the commit",
                left.as_secs()
            ));
        }
        Ok(Some(login))
    }

    fn cli_options<'s>(
        &'s self,
        step: ModelStep<'s>,
        (cwd, config_dir): (&'s Path, &'s Path),
        gateway: &'s Gateway,
        tools: Option<&'s Tools>,
    ) -> CliOptions<'s> {
        let broker = gateway.services.broker.as_deref();
        CliOptions {
            execution: step.execution,
            is_restricted: step.is_restricted,
            root: self.site.root,
            cwd,
            is_followed: step.watcher.is_some(),
            mounts: self.site.mounts(),
            config_dir,
            broker: broker.map(|broker| BrokerAddress { broker, url: gateway.url(Broker::PATH) }),
            bridge: tools.map(|tools| BridgeAddress {
                server_name: tools.server_name,
                url: gateway.url(&tools.bridge.path),
            }),
            is_confined: self.machine.boundary.confines(),
        }
    }

    fn invocation(
        &self,
        agent: &dyn Agent,
        program: &Path,
        options: &CliOptions,
        mut env: ChildEnv,
    ) -> Result<Invocation> {
        let args = agent.configure(options, &mut env).context("cannot configure the CLI")?;

        let only_reads = options.execution.permission_mode() == PermissionMode::Plan;
        let mut access = if only_reads { self.read_only_access() } else { self.access() };
        access.write.push(options.config_dir.to_owned());
        access.may_make_a_sandbox = agent.makes_a_sandbox(options);

        Ok(Invocation {
            program: Program::File {
                path: program.to_owned(),
                args: args.into_iter().map(Into::into).collect(),
            },
            cwd: options.cwd.to_owned(),
            env: env.0,
            streams: Streams::Fed(self.prompt(&options.execution.instructions)),
            access,
            sidecars: self.processes.sidecars(),
        })
    }

    fn prompt(&self, instructions: &str) -> String {
        // This first line keeps a task that starts with `/` from being run as a command of the CLI.
        let mut header = String::from("A task for this fleet node follows.\n");

        // No CLI may load anything from the repository, so the model is told where the notes are.
        for name in agents::all().map(Agent::notes_file) {
            if self.site.root.join(name).symlink_metadata().is_ok() {
                header +=
                    &format!("The repository has notes in {name}; read it as an ordinary file.\n");
            }
        }
        for note in self.site.checkouts.iter().flat_map(Checkout::notes) {
            header += &format!("Note on {note}.\n");
        }
        if !self.delivery.record.replaced.is_empty() {
            header += "Credentials in env files and variables are made-up stand-ins, which no service accepts.\n";
        }
        if self.site.checkouts.iter().any(Checkout::is_shallow) {
            header +=
                "The Git history is shallow: older commits and their tags were not fetched.\n";
        }
        format!("{header}\n{instructions}")
    }

    fn model_result(&mut self, provider: Provider, mut finished: Finished) -> ModelResult {
        let stderr = finished.output.stderr.raw().to_vec();
        let calls = agents::of(provider).tool_calls(finished.output.stdout.raw(), &stderr);
        self.exposure.model_notes.extend(calls.note());
        let outcome = Outcome::parse(provider, finished.output.stdout.raw());
        let status = match finished.ending {
            Ending::Exited(0) if !outcome.failed => ModelStatus::Succeeded,
            Ending::Exited(_) | Ending::Signalled(_) | Ending::Killed(_) => ModelStatus::Failed,
            Ending::TimedOut => ModelStatus::Timeout,
            Ending::NotStarted(_) => ModelStatus::Error,
        };
        let exit_code = finished.ending.exit_code();
        let summary = self.clean(outcome.summary).map(|summary| summary.tail(MAX_SUMMARY_BYTES));

        // If the CLI said nothing, or was stopped, only its output can tell what went wrong.
        let output_tail = if summary.is_none() || exit_code.is_none() {
            log_of(&finished, self.redactor, OUTPUT_TAIL_BYTES).non_empty()
        } else {
            None
        };

        ModelResult {
            provider,
            status,
            exit_code,
            duration_ms: finished.duration.as_millis(),
            summary,
            output_tail,
            session_id: self.clean(outcome.session_id).map(|id| id.head(MAX_ID_BYTES)),
            model_id: self.clean(outcome.model_id).map(|id| id.head(MAX_ID_BYTES)),
            usage: outcome.usage,
        }
    }

    fn clean(&self, text: Option<String>) -> Option<Clean> {
        self.redactor.clean(text?).non_empty()
    }
}
