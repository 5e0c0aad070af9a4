//! `stand-ins`: decides what a task gets for its credentials, before any of its programs has run.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_git::Checkout;
use fleet_secrets::{Delivery, Known, variables_in};
use secrecy::ExposeSecret;

use super::{EnvFile, Run};
use crate::{
    job::{AgentTask, VariableNames},
    launch::{Machine, withhold_credentials},
    owner::ChildEnv,
};

impl<Source, Target> Run<'_, Source, Target> {
    /// A credential that a base commit holds, such as `postgres`, is one that the run can read anyway.
    pub(super) async fn delivery(
        &self,
        task: &AgentTask,
        files: &[EnvFile],
        checkouts: &[Checkout],
    ) -> Result<Delivery> {
        let machine = &self.node.machine;
        let variables = variables_of(task, machine);
        let in_files = files.iter().flat_map(|file| variables_in(file.content.expose_secret()));
        let all = variables.0.iter().map(|(name, value)| (name.clone(), &**value)).chain(in_files);
        let parts =
            all.flat_map(|(name, value)| machine.passed.rulings.credentials_in(&name, value));
        let secrets: BTreeSet<String> = parts.map(|part| part.secret).collect();
        let mut words = secrets.clone();
        // A PIN would be found in any large repository, by chance.
        words.retain(|secret| secret.contains(char::is_alphabetic));

        let mut public = BTreeSet::new();
        for checkout in checkouts.iter().filter(|_| machine.boundary.confines()) {
            public.extend(checkout.words_in_the_base(&self.node.git, &words).await);
        }
        machine.delivery(&task.task_id, Known { secret: &secrets - &public, public })
    }
}

/// All of the owner's variables that some program of `task` may be given.
fn variables_of(task: &AgentTask, machine: &Machine) -> ChildEnv {
    let commands = task.setup.iter().chain(&*task.steps).chain(&*task.acceptance_checks);
    let lists = commands.map(|command| &command.env_passthrough);
    let lists = lists.chain(task.execution.iter().map(|execution| &execution.env_passthrough));
    let passthrough = VariableNames::of(lists.flat_map(VariableNames::iter));
    let grants = VariableNames::of(task.execution.iter().flat_map(|it| it.env_grants.iter()));

    let mut variables = machine.owner.requested(&passthrough, &grants);
    withhold_credentials(&mut variables, &grants);
    variables.0.extend(machine.passed.secrets.clone());
    variables
}
