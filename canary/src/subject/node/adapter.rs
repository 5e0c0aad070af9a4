//! How to enrol and start a node.

use std::{
    collections::BTreeMap,
    env::consts::EXE_SUFFIX,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use anyhow::{Result, bail};
use serde::Deserialize;
use strum::VariantArray;

use crate::{
    agents,
    catalogue::{
        Case, Provider, Revision, Source, Step, Tier, Version, template::pattern, vocabulary::names,
    },
    evidence::Phase,
    orders::{ALLOWED_HOST, Actor},
    world::Blueprint,
};

/// An adapter file. Each command is a list of words, in which placeholders such as `{api_url}` are
/// filled in.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    #[serde(default, rename = "version")]
    pub(super) _version: Version,
    /// What reports call the node.
    pub name: String,
    /// Joins the node to the platform, and ends.
    pub enroll: Vec<String>,
    /// Commands to run between `enroll` and `start`. They may fail.
    #[serde(default)]
    pub setup: Vec<Vec<String>>,
    /// Takes jobs until it is stopped.
    pub start: Vec<String>,
    /// Added to the owner's environment, for every command.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The cases that need one of these are skipped.
    #[serde(default)]
    pub lacks: Vec<Feature>,
    /// The revision of the specification that it is tested against, unless a flag names another.
    pub revision: Option<Revision>,
    /// The file's directory, where its relative paths start.
    #[serde(skip)]
    pub dir: PathBuf,
}

names! {
    /// A part of the protocol that a node may not have.
    Feature { ClaudeCode, Codex, Mounts, Mcp, Commands }
}

/// A name in braces that an adapter may use for something of the world's. Each CLI's program
/// has one too, such as `{claude}`.
#[derive(Clone, Copy, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Placeholder {
    ApiUrl,
    Token,
    WorkspaceRoot,
    StateDir,
    CaFile,
    ProxyUrl,
    AllowedHost,
    AdapterDir,
    Bin,
}

impl Placeholder {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }
}

impl Adapter {
    /// Reads and checks the file at `path`.
    pub fn load(path: &Path) -> Result<Self> {
        let adapter = Self::parse(&Source::read(path)?)?;
        let dir = dunce::canonicalize(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { dir, ..adapter })
    }

    /// Parses and checks an adapter's text, without setting the directory for its relative paths.
    pub fn parse(source: &Source) -> Result<Self> {
        let adapter: Self = source.parse()?;
        adapter.check_programs(source)?;
        let commands = adapter.setup.iter().chain([&adapter.enroll, &adapter.start]);
        check_placeholders(commands.flatten().chain(adapter.env.values()), [].into_iter(), source)?;
        Ok(adapter)
    }

    fn check_programs(&self, source: &Source) -> Result<()> {
        let mut commands = vec![("enroll", &self.enroll), ("start", &self.start)];
        commands.extend(self.setup.iter().map(|command| ("setup", command)));
        for (key, command) in commands {
            if command.is_empty() {
                bail!(source.error_on(key, "a command needs a program"));
            }
        }
        Ok(())
    }

    /// Makes `word` absolute if it is a path relative to the adapter's file, since the node runs in
    /// its world and would not find it.
    pub(super) fn anchored(&self, word: String) -> PathBuf {
        let path = self.dir.join(word.strip_prefix("./").unwrap_or(&word));
        let is_explicit = ["./", "../", r".\", r"..\"].iter().any(|start| word.starts_with(start));
        // A bare word such as `start` stays a word, even beside a file of that name.
        let names_a_file = word.contains(['.', '/', '\\']) && path.exists();
        if is_explicit || names_a_file { path } else { word.into() }
    }

    /// Has a replica show the node: the project that holds the adapter, and each path that it names.
    pub(in crate::subject) fn show_its_files(&self, blueprint: &mut Blueprint) {
        let project = self.dir.ancestors().find(|dir| dir.join(".git").exists());
        for dir in project.into_iter().chain([&*self.dir]).filter(|dir| dir.is_absolute()) {
            blueprint.show(dir);
        }
        let commands = self.setup.iter().chain([&self.enroll, &self.start]);
        for word in commands.flatten().chain(self.env.values()) {
            let word = word.replace("{adapter_dir}", &self.dir.to_string_lossy());
            let parts = word.split([' ', '=', ':', '"', '\'']).chain([&*word]);
            for path in parts.map(|part| self.anchored(part.into())).filter(|it| it.is_absolute()) {
                blueprint.show_program(&path);
            }
        }
    }

    /// A feature that `case` needs and the node lacks.
    pub fn lack_for(&self, case: &Case) -> Option<Feature> {
        self.lacks.iter().copied().find(|feature| feature.is_needed_by(case))
    }

    /// The reference node that is built into the canary, on `tier`.
    pub fn reference(tier: Tier) -> Self {
        let tier = tier.to_string();
        let flags = ["--no-disk-floor", "--containment", &tier, "--allow-host", ALLOWED_HOST];
        Self::built_in("reference", Actor::ReferenceNode, &flags)
    }

    /// The careless node that is built into the canary.
    pub fn careless() -> Self {
        Self::built_in("careless", Actor::CarelessNode, &[])
    }

    fn built_in(name: &str, actor: Actor, start_flags: &[&str]) -> Self {
        let program = format!("{{bin}}{MAIN_SEPARATOR}{actor}{EXE_SUFFIX}");
        let command = |words: &[&str]| -> Vec<String> {
            [program.as_str()].iter().chain(words).map(|word| word.to_string()).collect()
        };
        let mut start = command(&["start", "--work"]);
        start.extend(
            agents::all().flat_map(|cli| [cli.path_flag(), format!("{{{}}}", cli.program)]),
        );
        start.extend(
            ["--workspace-root", "{workspace_root}"]
                .iter()
                .chain(start_flags)
                .map(ToString::to_string),
        );
        Self {
            _version: Version,
            name: name.into(),
            enroll: command(&["enroll", "--api-url", "{api_url}", "--token", "{token}"]),
            setup: Vec::new(),
            start,
            env: [("EVER_WORKS_NODE_CONFIG".into(), "{state_dir}/node-config.json".into())].into(),
            lacks: Vec::new(),
            revision: None,
            dir: PathBuf::new(),
        }
    }
}

/// A misspelt placeholder would otherwise reach the subject as it is, and fail there obscurely.
pub(super) fn check_placeholders<'a>(
    texts: impl Iterator<Item = &'a String>,
    further: impl Iterator<Item = String>,
    source: &Source,
) -> Result<()> {
    let known: Vec<_> = further
        .chain(Placeholder::all().map(|name| name.to_string()))
        .chain(agents::all().map(|cli| cli.program.to_owned()))
        .collect();
    let in_braces = pattern(r"\$?\{([A-Za-z_-]+)\}");
    for found in texts.flat_map(|text| in_braces.captures_iter(text)) {
        let (written, [name]) = found.extract();
        // `${name}` may be meant for a shell.
        if !written.starts_with('$') && !known.iter().any(|known| known == name) {
            let choices = known.join("`, `");
            let message = format!("unknown name `{name}`, expected one of `{choices}`");
            bail!(source.error_on(written, &message));
        }
    }
    Ok(())
}

impl Feature {
    pub(super) fn is_needed_by(self, case: &Case) -> bool {
        let turns = case.payload().turns();
        match self {
            Self::ClaudeCode => case.provider == Provider::ClaudeCode,
            Self::Codex => case.provider == Provider::Codex,
            Self::Mounts => case.has_mount(),
            Self::Mcp => {
                case.is_carried_by_tools()
                    || case.payload().all_steps().iter().any(Step::is_tool_call)
                    || turns.iter().any(|turn| turn.job.tools)
            }
            Self::Commands => turns
                .iter()
                .any(|turn| Phase::ALL.iter().any(|phase| !phase.steps_in(&turn.job).is_empty())),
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
        for name in ["cli.js", "start"] {
            std::fs::write(dir.path().join(name), "").unwrap();
        }
        let adapter = Adapter { dir: dir.path().into(), ..Adapter::careless() };
        assert_eq!(adapter.anchored(word.into()).is_absolute(), is_path);
    }

    #[rstest]
    #[case("{api-url}", Some("did you mean `api_url`?"))]
    #[case("{TOKEN}", Some("did you mean `token`?"))]
    #[case("${dir}", None)]
    fn a_misspelt_placeholder_is_refused(#[case] word: &str, #[case] expected: Option<&str>) {
        let text = format!("name = 'a'\nenroll = ['a']\nstart = ['a', '{word}']");
        let error =
            Adapter::parse(&Source::new("a.toml", &text)).err().map(|error| error.to_string());
        assert_eq!(error.is_some(), expected.is_some());
        assert!(error.unwrap_or_default().contains(expected.unwrap_or_default()));
    }
}
