//! An `agent-task`: provision, setup, model, steps, checks, publish.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use fleet_gateway::retry;
use fleet_git::{Checkout, Conventions};
use fleet_secrets::Delivery;

use super::{
    Node, Run, disclosure, env_files,
    front_end::{Destination, Dispatcher, Progress},
    question,
    saving::{CommandTimes, Savings},
};
use crate::{
    job::{AgentTask, Command, Execution, Mcp, VariableNames},
    launch::{self, Launcher, ModelStep, Phase, Site},
    report::{CheckResult, Gate, ModelStatus, Question, TaskResult, TaskStatus, WorkspaceResult},
};

/// The names that the fleet protocol fixes in a checkout.
const CONVENTIONS: Conventions = Conventions {
    reserved_dir: Cow::Borrowed(".ever-works"),
    reserved_file: Cow::Borrowed("question.md"),
    author_name: Cow::Borrowed("Ever Works Agent"),
    author_email: Cow::Borrowed("agent@ever.works"),
};
const INTERRUPTED: &str = "interrupted";
const CLOCK_TICK: Duration = Duration::from_millis(if cfg!(windows) { 16 } else { 10 });

impl<Source, Target> Run<'_, Source, Target>
where
    Source: Dispatcher,
    Target: Destination<Permit = Source::Permit>,
{
    pub(super) async fn agent_task(&self, task: &AgentTask) -> Result<TaskResult> {
        // A missing CLI fails the job before anything is fetched for it.
        let execution = task.execution.as_ref();
        let model_step = execution.map(|execution| self.model_step(execution)).transpose()?;
        let no_grants = VariableNames::default();
        let grants = execution.map_or(&no_grants, |execution| &execution.env_grants);

        let provisioned = self.interrupted.run_until_cancelled(self.provision(task)).await;
        let (checkouts, delivery, notes) = provisioned.context(INTERRUPTED)??;
        let root = self.working_directory(task, &checkouts).await?;
        let site = self.site(&root, &checkouts, grants);
        let mut launcher = Launcher::new(&self.node.machine, site, &self.redactor, delivery)?;
        let mut result = self.result_before_running(task, &checkouts);
        result.notes.extend(notes.iter().map(|note| self.redactor.clean(note)));
        let mut savings = self.begin_saving(&checkouts, model_step.is_some())?;

        let before_setup = between_writes(&task.setup).await;
        result.setup = self.run_commands(&mut launcher, &task.setup, Phase::SETUP).await?;
        let setup = before_setup..between_writes(&task.setup).await;
        launcher.end_setup()?;
        result.setup_status = Some(Gate::of(&result.setup)).filter(|gate| *gate != Gate::None);

        let mut times = None;
        let mut was_interrupted = self.interrupted.is_cancelled();
        if result.setup_status != Some(Gate::Red) && !was_interrupted {
            if let Some(step) = model_step {
                // A question that the repository or its setup planted is not the model's.
                let _planted = self.take_question(site, step, &launcher)?;
                self.before_the_model(&mut savings, (!task.setup.is_empty()).then_some(setup.end))?;
                let ran = self.run_model(&mut launcher, step, task.mcp.as_ref(), &mut result).await;
                let asked = ran.and_then(|()| self.take_question(site, step, &launcher));
                self.after_the_model(task, &mut savings, &launcher, asked.is_ok()).await?;
                result.question = asked?;
            }

            let later =
                if task.steps.is_empty() { &task.acceptance_checks[..] } else { &task.steps };
            times = Some(CommandTimes { setup, after_the_model: between_writes(later).await });
            result.steps = self.run_commands(&mut launcher, &task.steps, Phase::CHECKS).await?;
            result.checks =
                self.run_commands(&mut launcher, &task.acceptance_checks, Phase::CHECKS).await?;
            result.gate_status = Gate::of(&result.checks);
            was_interrupted = self.interrupted.is_cancelled();
        }

        let (exposure, processes) = launcher.finish();
        if let Some(times) = times.filter(|_| model_step.is_some()) {
            self.dispatcher.observe(Progress::Scanning);
            let saving =
                self.save_for_the_last_time(&mut savings, processes, &times, &mut result.notes);
            let saved = self.undisturbed(saving).await?;
            let are_harmless =
                self.node.machine.boundary.confines() && !exposure.delivered.has_revealed;
            self.has_harmless_checkouts.store(are_harmless, Ordering::Relaxed);
            let published = self.finalize(task, saved, &mut result.notes).await;
            let is_safe =
                published.as_ref().is_ok_and(|all| all.iter().all(|it| it.error.is_none()));
            if !is_safe && savings.leave_what_is_not_kept() {
                result
                    .notes
                    .push(self.redactor.clean("the run's files stay for the next command to keep"));
            }
            let mut published = published?.into_iter();
            result.git = published.next();
            result.mount_git = published.collect();
        }

        let tier = self.node.machine.boundary.tier;
        result.containment = Some(disclosure::containment(tier, &exposure, &self.redactor));
        result.notes.extend(disclosure::notes(&exposure, &self.redactor));
        let forwards =
            self.node.machine.forwards.iter().filter(|_| self.node.machine.boundary.confines());
        result.notes.extend(
            forwards
                .map(|it| self.redactor.clean(format!("the run could reach {it}, by --forward"))),
        );
        result.notes.extend(disclosure::settings(
            &self.node.machine.passed,
            &exposure.delivered,
            &self.redactor,
        ));

        let mut failures = failures(&result);
        if was_interrupted {
            failures.insert(0, INTERRUPTED.into());
        }
        result.failure_reason = self.redactor.clean(failures.join("; ")).non_empty();

        if result.failure_reason.is_some() {
            result.status = TaskStatus::Failed;
        }
        Ok(result)
    }

    /// Makes a checkpoint, unless the work is about to be saved anyway, and gives up the tool token.
    async fn after_the_model(
        &self,
        task: &AgentTask,
        savings: &mut Savings<'_>,
        launcher: &Launcher<'_>,
        goes_on: bool,
    ) -> Result<()> {
        let has_tools = task.mcp.as_ref().and_then(Mcp::server_name).is_some();
        let has_commands = !task.steps.is_empty() || !task.acceptance_checks.is_empty();
        let mut kept = Ok(());
        if has_tools || has_commands || !goes_on {
            kept = self.undisturbed(self.checkpoint(savings, launcher)).await;
        }
        if has_tools {
            self.dispatcher.revoke_tool_token().await;
        }
        kept
    }

    /// Runs `saving` without interruption. A front end that wants to stop the job waits for the
    /// lock, and gets to act right after the save.
    async fn undisturbed<T>(&self, saving: impl Future<Output = T>) -> T {
        let lock = self.saving.lock().await;
        let saved = saving.await;
        drop(lock);
        tokio::task::yield_now().await;
        saved
    }

    fn model_step<'s>(&'s self, execution: &'s Execution) -> Result<ModelStep<'s>> {
        let program = self.node.cli(execution.provider)?;
        let is_restricted = self.dispatcher.restricts_the_model();
        launch::ensure_the_usual_provider(
            launch::agents::of(execution.provider),
            &self.node.machine.owner,
            self.node.machine.owners_tree.as_ref().map(|tree| &*tree.top),
        )?;
        Ok(ModelStep {
            execution,
            program,
            is_restricted,
            client: &self.node.client,
            watcher: self.dispatcher.watcher(),
        })
    }

    /// Makes the checkouts and gives each its env files. Returns them, how credentials are delivered,
    /// and notes on the files.
    async fn provision(&self, task: &AgentTask) -> Result<(Vec<Checkout>, Delivery, Vec<String>)> {
        let checkouts = self.check_out(task).await?;
        let refs = task.workspace.as_ref().map_or(&[][..], |workspace| &workspace.env_files_ref);
        let mut files = Vec::new();
        if !refs.is_empty() {
            self.dispatcher.observe(Progress::DeliveringEnvFiles);
            files = self.dispatcher.env_files(refs).await?;
            env_files::take_in(&files, &self.redactor)?;
        }
        let mut delivery = self.delivery(task, &files, &checkouts).await?;
        let rulings = &self.node.machine.passed.rulings;
        let notes = env_files::deliver(&files, refs, &checkouts, rulings, &mut delivery)?;
        Ok((checkouts, delivery, notes))
    }

    /// The primary checkout, then the mounts.
    async fn check_out(&self, task: &AgentTask) -> Result<Vec<Checkout>> {
        let Some(workspace) = &task.workspace else { return Ok(Vec::new()) };

        self.dispatcher.observe(Progress::Fetching);
        let mut checkouts = Vec::new();
        for repository in workspace.repositories() {
            let failure = format!("cannot provision {}", repository.id);

            let Node { git, root, .. } = self.node;
            let attempt = || {
                Checkout::provision(
                    git,
                    root,
                    &self.dir,
                    &task.task_id,
                    repository.clone(),
                    CONVENTIONS,
                )
            };
            let checkout = retry::after_the_first_fault(
                self.dispatcher.patience(),
                attempt,
                fleet_git::Error::may_pass,
            )
            .await;
            let checkout = checkout.context(failure)?;
            self.dispatcher.observe(Progress::CheckedOut(&checkout));
            checkouts.push(checkout);
        }
        if let Some((primary, mounts)) = checkouts.split_first() {
            primary.link_mounts(mounts).context("cannot link the mounts")?;
        }

        Ok(checkouts)
    }

    /// The primary checkout, or the directory that the plan names, or else an empty one.
    async fn working_directory(&self, task: &AgentTask, checkouts: &[Checkout]) -> Result<PathBuf> {
        match (checkouts.first(), &task.workspace_path) {
            (Some(primary), _) => Ok(primary.root.clone()),
            (None, Some(path)) => self.take_turn_in(path).await,
            (None, None) => Ok(self.dir.fresh("work")?),
        }
    }

    fn result_before_running(&self, task: &AgentTask, checkouts: &[Checkout]) -> TaskResult {
        let notes = checkouts.iter().flat_map(Checkout::notes);
        TaskResult {
            workspace: checkouts
                .split_first()
                .map(|(primary, mounts)| WorkspaceResult::of(primary, mounts)),
            notes: notes.map(|note| self.redactor.clean(note)).collect(),
            // A model step that is planned is reported as null until it has run.
            model: task.execution.is_some().then_some(None),
            ..TaskResult::new(task.task_id.clone(), task.run_id.clone())
        }
    }

    /// Runs the model, with its tools if the plan has any, and adds what came of it to `result`.
    async fn run_model(
        &self,
        launcher: &mut Launcher<'_>,
        step: ModelStep<'_>,
        mcp: Option<&Mcp>,
        result: &mut TaskResult,
    ) -> Result<()> {
        self.dispatcher.observe(Progress::ModelStarted(step.execution.provider));
        let model = match mcp.and_then(Mcp::server_name) {
            Some(server_name) => {
                let (model, mcp) = self.run_model_with_tools(launcher, step, server_name).await?;
                result.mcp = Some(mcp);
                model
            }
            None => launcher.run_model(step, None).await?,
        };
        self.dispatcher.observe(Progress::ModelEnded(&model));
        result.model = Some(Some(model));
        Ok(())
    }

    /// Removes the question file of every writable checkout, and returns the first question.
    fn take_question(
        &self,
        site: Site,
        step: ModelStep,
        launcher: &Launcher,
    ) -> Result<Option<Question>> {
        let take = |root: &Path| match launcher.processes.has_servers() {
            true => question::take_while_running(root, &self.dir.unguessable()?, &self.redactor),
            false => question::take(root, &self.redactor),
        };
        let mut first = take(site.root)?;
        // A model that started below the top may have asked there.
        if let Ok(start) = launcher.directory_below(site.root, step.execution.cwd.as_deref())
            && start != site.root
        {
            first = first.or(take(&start)?);
        }
        for mount in site.mounts().iter().filter(|mount| mount.repository.writable) {
            let mount_dir = mount.repository.mount_dir.clone();
            let asked = take(&mount.root)?;
            first = first.or(asked.map(|question| Question { mount_dir, ..question }));
        }
        Ok(first)
    }
}

/// A timestamp later than that of every file written so far, and earlier than that of every later
/// one. File times may lag the clock by a tick, so this waits a tick if there are `commands` whose
/// writes must be told apart.
async fn between_writes(commands: &[Command]) -> SystemTime {
    let now = SystemTime::now();
    if !commands.is_empty() {
        tokio::time::sleep(CLOCK_TICK).await;
    }
    now
}

/// Everything that went wrong, in the order in which it happened.
fn failures(result: &TaskResult) -> Vec<String> {
    let mut failures = Vec::new();
    failures.extend(failed_commands("SETUP FAILED", &result.setup));
    if let Some(Some(model)) = &result.model {
        failures.extend(model_failure(model.status).map(String::from));
    }
    failures.extend(failed_commands("required steps failed", &result.steps));
    failures.extend(failed_commands("required checks failed", &result.checks));
    for git in result.git.iter().chain(&result.mount_git) {
        failures.extend(git.error.as_ref().map(|error| error.masked().to_string()));
    }
    failures
}

fn failed_commands(label: &str, commands: &[CheckResult]) -> Option<String> {
    let ids: Vec<_> =
        commands.iter().filter(|command| command.blocks()).map(|command| &*command.id).collect();
    (!ids.is_empty()).then(|| format!("{label}: {}", ids.join(", ")))
}

fn model_failure(status: ModelStatus) -> Option<&'static str> {
    match status {
        ModelStatus::Succeeded => None,
        ModelStatus::Failed => Some("the model failed"),
        ModelStatus::Timeout => Some("the model timed out"),
        ModelStatus::Error => Some("the model's CLI could not be run"),
    }
}
