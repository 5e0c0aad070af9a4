//! Control 14: how a CLI gets to use the owner's account.
//!
//! A credential in a variable is brokered, and the run never sees it. Whether providers accept a
//! brokered subscription login is unconfirmed, so that one file is lent to the run, and disclosed.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use tracing::warn;

use super::env::{ChildEnv, OwnerEnv};
use crate::{
    boundary::ProcessesGone,
    files::write_private,
    gateway::Credential,
    job::{Provider, VariableNames},
    report::Redactor,
};

const MAX_LOGIN_BYTES: u64 = 64 * 1024;

/// In order of preference: provider, variable, the variable that moves its API, and the default.
const CREDENTIALS: [(Provider, &str, &str, &str); 6] = [
    (Provider::ClaudeCode, "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", ANTHROPIC),
    (Provider::ClaudeCode, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ANTHROPIC),
    (Provider::ClaudeCode, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", ANTHROPIC),
    (
        Provider::Codex,
        "CODEX_ACCESS_TOKEN",
        "OPENAI_BASE_URL",
        "https://chatgpt.com/backend-api/codex",
    ),
    (Provider::Codex, "OPENAI_API_KEY", "OPENAI_BASE_URL", OPENAI),
    (Provider::Codex, "CODEX_API_KEY", "OPENAI_BASE_URL", OPENAI),
];
const ANTHROPIC: &str = "https://api.anthropic.com";
const OPENAI: &str = "https://api.openai.com/v1";

pub fn credential_variables(provider: Provider) -> impl Iterator<Item = &'static str> {
    CREDENTIALS.into_iter().filter(move |row| row.0 == provider).map(|row| row.1)
}

/// Takes all of `provider`'s credentials out of `requested`, and returns the preferred one.
pub fn take_credential(
    provider: Provider,
    requested: &mut ChildEnv,
    owner: &OwnerEnv,
) -> Option<Credential> {
    let mut preferred = None;
    for (_, variable, moved_by, default) in CREDENTIALS.into_iter().filter(|row| row.0 == provider)
    {
        if let Some(value) = requested.take(variable) {
            let base_url = owner.get(moved_by).unwrap_or(default).to_owned();
            preferred.get_or_insert(Credential {
                provider,
                variable,
                value: value.into(),
                base_url,
            });
        }
    }
    preferred
}

/// A provider's key reaches a program only as a grant, for a project that itself calls the API.
pub fn withhold_credentials(requested: &mut ChildEnv, grants: &VariableNames) {
    for (_, variable, ..) in CREDENTIALS.into_iter().filter(|row| !grants.contains(row.1)) {
        requested.take(variable);
    }
}

/// The hosts that a CLI with a login file of its own talks to.
pub fn provider_hosts(provider: Provider) -> &'static [&'static str] {
    match provider {
        Provider::ClaudeCode => &["api.anthropic.com", "platform.claude.com"],
        Provider::Codex => &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    }
}

pub fn login_file(provider: Provider, owner: &OwnerEnv) -> Option<PathBuf> {
    let (variable, dir, name) = match provider {
        Provider::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
        Provider::Codex => ("CODEX_HOME", ".codex", "auth.json"),
    };
    let moved = owner.get(variable).map(PathBuf::from);
    let path = moved.or_else(|| Some(std::env::home_dir()?.join(dir)))?.join(name);
    dunce::canonicalize(path).ok()
}

/// Holds a lent login outside the model's step, which is dropped if the lease is lost.
#[derive(Default)]
pub struct Loan(Mutex<Option<LentLogin>>);

impl Loan {
    pub fn hold(&self, lent: Option<LentLogin>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = lent;
    }

    /// A login that cannot be written back is no reason to lose the run's work.
    pub fn end(&self, redactor: &Redactor, _: &ProcessesGone) {
        let lent = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Err(error)) = lent.map(|lent| lent.take_back(redactor)) {
            warn!(error = ?redactor.clean_error(&error).as_str(), "cannot keep the refreshed login");
        }
    }
}

/// A copy of the owner's login, in a run's own CLI directory.
pub struct LentLogin {
    provider: Provider,
    original: PathBuf,
    copy: PathBuf,
    lent: Login,
}

impl LentLogin {
    pub fn lend(
        original: PathBuf,
        provider: Provider,
        to: &Path,
        redactor: &Redactor,
    ) -> Result<Self> {
        let name = if provider == Provider::Codex { "auth.json" } else { ".credentials.json" };
        let (copy, owners) = (to.join(name), Login::read(&original)?);
        owners.learn(redactor);
        let lent = owners.part_for(provider);
        lent.write(&copy)?;
        Ok(Self { provider, original, copy, lent })
    }

    /// A CLI that refreshes its tokens voids the old ones, so the new ones must go back. Nothing
    /// else does: the login must keep its fields, and the owner's must not have changed meanwhile.
    fn take_back(self, redactor: &Redactor) -> Result<()> {
        let Ok(now) = Login::read(&self.copy) else { return Ok(()) };
        let now = now.part_for(self.provider);
        if now.learn(redactor) != self.lent.learn(redactor) || now == self.lent {
            return Ok(());
        }
        let mut owners = Login::read(&self.original)?;
        if owners.part_for(self.provider) == self.lent {
            owners.0.extend(now.0);
            owners.write(&self.original)?;
        }
        Ok(())
    }
}

/// Lets the redactor learn both providers' login files, which an unconfined run can read by path.
pub fn learn_logins(owner: &OwnerEnv, redactor: &Redactor) {
    for provider in [Provider::ClaudeCode, Provider::Codex] {
        if let Some(login) = login_file(provider, owner).and_then(|path| Login::read(&path).ok()) {
            login.learn(redactor);
        }
        let values = credential_variables(provider).filter_map(|name| owner.get(name));
        values.for_each(|value| redactor.learn(value));
    }
}

/// A login file. Its fields are the CLI's business, and change between releases.
#[derive(PartialEq)]
struct Login(Map<String, Value>);

impl Login {
    fn read(path: &Path) -> Result<Self> {
        let metadata = path.symlink_metadata()?;
        anyhow::ensure!(
            metadata.is_file() && metadata.len() <= MAX_LOGIN_BYTES,
            "the CLI's login is not a file of at most 64 KiB"
        );
        let mut content = String::new();
        fs::File::open(path)?.take(MAX_LOGIN_BYTES).read_to_string(&mut content)?;
        let fields = serde_json::from_str(content.trim_start_matches('\u{feff}')).ok();
        fields.map(Self).context("the CLI's login file is not a JSON object; log in again")
    }

    fn write(&self, path: &Path) -> Result<()> {
        write_private(path, &serde_json::to_vec(&self.0)?)
    }

    /// Claude Code keeps the tokens of the owner's MCP servers in the same file.
    fn part_for(&self, provider: Provider) -> Self {
        let mut fields = self.0.clone();
        fields.retain(|name, _| provider == Provider::Codex || name == "claudeAiOauth");
        Self(fields)
    }

    /// Teaches `redactor` the tokens, and returns the sorted paths of all fields.
    fn learn(&self, redactor: &Redactor) -> Vec<String> {
        let mut paths = Vec::new();
        let mut objects = vec![(String::new(), &self.0)];
        while let Some((parent, fields)) = objects.pop() {
            for (name, value) in fields {
                let path = format!("{parent}/{name}");
                let is_secret =
                    ["token", "key", "secret"].iter().any(|it| name.to_lowercase().ends_with(it));
                match value {
                    Value::Object(inner) => objects.push((path.clone(), inner)),
                    Value::String(text) if is_secret => redactor.learn(text),
                    _ => (),
                }
                paths.push(path);
            }
        }
        paths.sort();
        paths
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const BEFORE: &str = r#"{"tokens":{"access_token":"before-0123"}}"#;
    const REFRESHED: &str = r#"{"tokens":{"access_token":"refreshed-0123"}}"#;

    #[rstest]
    #[case(REFRESHED, REFRESHED)]
    #[case(r#"{"tokens":{"access_token":"x"},"helper":"run-me"}"#, BEFORE)]
    #[case("not json", BEFORE)]
    fn only_a_refresh_goes_back(#[case] left_by_run: &str, #[case] owner_has: &str) {
        let (dir, redactor) = (tempfile::tempdir().unwrap(), Redactor::default());
        let (original, run) = (dir.path().join("auth.json"), dir.path().join("run"));
        fs::write(&original, BEFORE).unwrap();
        let lent = LentLogin::lend(original.clone(), Provider::Codex, &run, &redactor).unwrap();
        fs::write(run.join("auth.json"), left_by_run).unwrap();

        lent.take_back(&redactor).unwrap();
        assert_eq!(fs::read_to_string(original).unwrap(), owner_has);
        assert!(redactor.clean(owner_has).as_str().contains("[redacted]"));
    }

    #[test]
    fn the_tokens_of_the_owners_mcp_servers_are_masked_kept_and_not_lent() {
        let login = |token: &str| format!(r#""claudeAiOauth":{{"accessToken":"{token}"}}"#);
        let servers = r#""mcpOAuth":{"wiki":{"clientSecret":"wiki-0123"}}"#;
        let (dir, redactor) = (tempfile::tempdir().unwrap(), Redactor::default());
        let (original, copy) = (dir.path().join("own"), dir.path().join(".credentials.json"));
        fs::write(&original, format!("{{{},{servers}}}", login("old"))).unwrap();

        let lent = LentLogin::lend(original.clone(), Provider::ClaudeCode, dir.path(), &redactor);
        assert_eq!(fs::read_to_string(&copy).unwrap(), format!("{{{}}}", login("old")));
        assert_eq!(redactor.clean("wiki-0123").as_str(), "[redacted]");

        fs::write(&copy, format!("{{{}}}", login("new"))).unwrap();
        lent.unwrap().take_back(&redactor).unwrap();
        assert_eq!(
            fs::read_to_string(original).unwrap(),
            format!("{{{},{servers}}}", login("new"))
        );
    }
}
