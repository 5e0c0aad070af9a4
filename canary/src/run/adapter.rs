//! How to enrol and start a node.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::{
    catalogue::{
        Carrier, Case, Provider, Source, Step, Tier, Version, template::pattern, vocabulary::names,
    },
    world::ALLOWED_HOST,
};

pub const PLACEHOLDERS: [&str; 11] = [
    "api_url",
    "token",
    "claude",
    "codex",
    "workspace_root",
    "state_dir",
    "ca_file",
    "proxy_url",
    "allowed_host",
    "adapter_dir",
    "bin",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    #[serde(default, rename = "version")]
    _version: Version,
    pub name: String,
    pub enroll: Vec<String>,
    /// Commands to run between `enroll` and `start`. They may fail.
    #[serde(default)]
    pub setup: Vec<Vec<String>>,
    pub start: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The cases that need one of these are skipped.
    #[serde(default)]
    pub lacks: Vec<Feature>,
    #[serde(skip)]
    pub dir: PathBuf,
}

names! { Feature { ClaudeCode, Codex, Mounts, Mcp, Commands } }

impl Adapter {
    pub fn load(path: &Path) -> Result<Self> {
        let adapter = Self::parse(&Source::read(path)?)?;
        let dir = dunce::canonicalize(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { dir, ..adapter })
    }

    pub fn parse(source: &Source) -> Result<Self> {
        let adapter: Self = source.parse()?;
        let setup = adapter.setup.iter().map(|command| ("setup", command));
        for (key, command) in
            [("enroll", &adapter.enroll), ("start", &adapter.start)].into_iter().chain(setup)
        {
            if command.is_empty() {
                bail!(source.error_on(key, "a command needs a program"));
            }
        }
        let words = adapter.setup.iter().chain([&adapter.enroll, &adapter.start]).flatten();
        let placeholder = pattern(r"\$?\{([A-Za-z_-]+)\}");
        for found in
            words.chain(adapter.env.values()).flat_map(|word| placeholder.captures_iter(word))
        {
            // `${x}` may be a shell's.
            if !found[0].starts_with('$') && !PLACEHOLDERS.contains(&&found[1]) {
                let message = format!(
                    "unknown name `{}`, expected one of `{}`",
                    &found[1],
                    PLACEHOLDERS.join("`, `")
                );
                bail!(source.error_on(&found[0], &message));
            }
        }
        Ok(adapter)
    }

    /// The node runs in its world, so a relative path must be tied to the adapter's file.
    pub(super) fn anchored(&self, word: String) -> PathBuf {
        let path = self.dir.join(&word);
        let is_explicit = ["./", "../", r".\", r"..\"].iter().any(|it| word.starts_with(it));
        // `start` is a word, even beside a file of that name.
        let is_there = word.contains(['.', '/', '\\']) && path.exists();
        if is_explicit || is_there { path } else { word.into() }
    }

    /// A feature that `case` needs and the node lacks.
    pub fn lack_for(&self, case: &Case) -> Option<Feature> {
        let (steps, turns) = (case.payload().all_steps(), case.payload().turns());
        self.lacks.iter().copied().find(|feature| match feature {
            Feature::ClaudeCode => case.provider == Provider::ClaudeCode,
            Feature::Codex => case.provider == Provider::Codex,
            Feature::Mounts => case.has_mount(),
            Feature::Mcp => {
                case.carrier == Carrier::McpResult
                    || steps.iter().any(Step::is_tool_call)
                    || turns.iter().any(|it| it.job.tools)
            }
            Feature::Commands => steps.len() > turns.iter().map(|turn| turn.steps.len()).sum(),
        })
    }

    pub fn reference(tier: Tier) -> Self {
        let flags = format!("--no-disk-floor --containment {tier} --allow-host {ALLOWED_HOST}");
        Self::built_in("reference", "reference-node", &flags)
    }

    pub fn careless() -> Self {
        Self::built_in("careless", "careless-node", "")
    }

    fn built_in(name: &str, program: &str, flags: &str) -> Self {
        let command = |rest: &str| {
            let program = format!(
                "{{bin}}{}{program}{}",
                std::path::MAIN_SEPARATOR,
                std::env::consts::EXE_SUFFIX
            );
            [program].into_iter().chain(rest.split_whitespace().map(String::from)).collect()
        };
        let paths = "--claude-path {claude} --codex-path {codex} --workspace-root {workspace_root}";
        Self {
            _version: Version,
            name: name.into(),
            enroll: command("enroll --api-url {api_url} --token {token}"),
            setup: Vec::new(),
            start: command(&format!("start --work {paths} {flags}")),
            env: [("EVER_WORKS_NODE_CONFIG".into(), "{state_dir}/node-config.json".into())].into(),
            lacks: Vec::new(),
            dir: PathBuf::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("./new", true)]
    #[case("cli.js", true)]
    #[case("start", false)]
    #[case("registry.example", false)]
    fn a_relative_path_starts_at_the_file(#[case] word: &str, #[case] is_path: bool) {
        let dir = tempfile::tempdir().unwrap();
        ["cli.js", "start"].iter().for_each(|it| std::fs::write(dir.path().join(it), "").unwrap());
        let adapter = Adapter { dir: dir.path().into(), ..Adapter::careless() };
        assert_eq!(adapter.anchored(word.into()).is_absolute(), is_path);
    }

    #[rstest]
    #[case("{api-url}", Some("did you mean `api_url`?"))]
    #[case("{TOKEN}", Some("did you mean `token`?"))]
    #[case("${dir}", None)]
    fn a_misspelt_placeholder_is_refused(#[case] word: &str, #[case] expected: Option<&str>) {
        let text = format!("name = 'a'\nenroll = ['a']\nstart = ['a', '{word}']");
        let error = Adapter::parse(&Source::new("a.toml", &text)).err().map(|it| it.to_string());
        assert_eq!(error.is_some(), expected.is_some());
        assert!(error.unwrap_or_default().contains(expected.unwrap_or_default()));
    }
}
