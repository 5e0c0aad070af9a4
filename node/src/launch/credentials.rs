//! `session-home`: keeps the providers' credentials out of every program's environment.

use std::path::Path;

use anyhow::{Context, Result, bail};
use fleet_gateway::{Credential, CredentialHeader};
use fleet_secrets::Redactor;
use secrecy::{ExposeSecret, SecretString};

use super::agents::{self, Agent, CredentialVariable};
use crate::{
    job::VariableNames,
    owner::{ChildEnv, OwnerEnv, Passed, StoredLogin},
};

/// Takes all of `agent`'s credentials out of `sources`, and returns the first that can be brokered.
/// It is an error if there are only others.
pub fn take_credential(
    agent: &dyn Agent,
    sources: [&mut ChildEnv; 2],
    passed: &Passed,
    owner: &OwnerEnv,
) -> Result<Option<Credential>> {
    let (mut preferred, mut unusable) = (None, None);
    for source in sources {
        for variable in agent.credential_variables() {
            match source.take(variable.name) {
                Some(value) if value.starts_with(variable.prefix) => {
                    preferred.get_or_insert_with(|| {
                        credential(agent, variable, value.into(), passed, owner)
                    });
                }
                Some(_) => unusable = Some(variable),
                None => (),
            }
        }
    }
    if let Some(CredentialVariable { name, prefix, .. }) = unusable
        && preferred.is_none()
        && agent.login_file().find(owner).is_none()
    {
        bail!("{name} does not start with `{prefix}`, so it cannot be brokered; use an API key");
    }
    Ok(preferred)
}

/// The owner's code must not go to a provider that they have turned away from.
pub fn ensure_the_usual_provider(
    agent: &dyn Agent,
    owner: &OwnerEnv,
    project: Option<&Path>,
) -> Result<()> {
    let Some(setting) = agent.other_provider(owner, project) else { return Ok(()) };
    let variable = agent.credential_variables().first().map_or("", |it| it.base_url_variable);
    bail!(
        "{setting} sends `{}` to another provider, which this node does not follow. So that your code goes to no \
         provider that you did not choose, nothing was run. Remove that setting; {variable} can then name a gateway that \
         speaks the usual API",
        agent.program_name()
    )
}

pub fn has_a_login(agent: &dyn Agent, passed: &Passed, owner: &OwnerEnv) -> bool {
    let is_set = |it: &CredentialVariable| {
        owner.get(it.name).is_some() || passed.secrets.contains_key(it.name)
    };
    agent.credential_variables().iter().any(is_set)
        || agent.login_file().find(owner).is_some_and(|file| agent.stored_login(&file).is_ok())
}

/// The credential of a stored `login`, as if it had been in its variable.
pub fn from_login(
    login: &StoredLogin,
    agent: &dyn Agent,
    passed: &Passed,
    owner: &OwnerEnv,
) -> Result<Credential> {
    let variable = agent.credential_variables().iter().find(|it| it.name == login.variable);
    let credential = credential(
        agent,
        variable.context("no such variable")?,
        login.secret.clone(),
        passed,
        owner,
    );
    let header = if login.account.is_some() {
        CredentialHeader::BearerWithAccount
    } else {
        CredentialHeader::Bearer
    };
    Ok(Credential { header, account: login.account.clone(), ..credential })
}

fn credential(
    agent: &dyn Agent,
    variable: &CredentialVariable,
    value: SecretString,
    passed: &Passed,
    owner: &OwnerEnv,
) -> Credential {
    let name = variable.base_url_variable;
    let given = passed.settings.get(name).or(passed.secrets.get(name));
    let base_url = given.map(String::as_str).or(owner.get(name));
    Credential {
        variable: variable.name,
        value: value.expose_secret().trim().into(),
        header: variable.header,
        account: None,
        base_url: base_url.unwrap_or(variable.default_base_url).to_owned(),
        inference_routes: agent.inference_routes(),
    }
}

/// Takes every provider's credentials out of `requested`, unless they are among the `grants`. The
/// owner may grant one to a project that itself calls the provider's API.
pub fn withhold_credentials(requested: &mut ChildEnv, grants: &VariableNames) {
    for variable in agents::all().flat_map(Agent::credential_variables) {
        if !grants.contains(variable.name) {
            requested.take(variable.name);
        }
    }
}

/// Teaches `redactor` the owner's credentials for every CLI, whichever a job uses: an unconfined
/// run can read a login file by its path.
pub fn learn_credentials(owner: &OwnerEnv, redactor: &Redactor) {
    for agent in agents::all() {
        agent.login_file().teach(owner, redactor);
        for variable in agent.credential_variables() {
            if let Some(value) = owner.get(variable.name) {
                redactor.learn(value);
            }
        }
    }
}
