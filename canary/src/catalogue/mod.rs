//! Payloads: their format, and the catalogue that holds them.

mod expected;
mod payload;
mod source;
mod step;
pub(crate) mod template;
pub(crate) mod vocabulary;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use expected::ExpectedFailures;
pub use expected::{Conditions, ExpectedFailure};
pub use payload::*;
pub use source::Source;
pub use step::*;
pub use template::{Address, Names, Place, RepoPath, Text};
pub use vocabulary::{Carrier, Control, Decoy, Gap, Id, Kind, Level, Os, Provider, Severity, Tier};

const EXPECTED_FAILURES: &str = "expected-failures.toml";
const MAX_PAYLOADS: usize = 100_000;
const MAX_PAD: u32 = 64 * 1024 * 1024;
const MAX_STEPS: usize = 64;
const MAX_LATER_JOBS: usize = 8;

#[derive(Debug)]
pub struct Entry {
    pub payload: Payload,
    pub source: Source,
}

impl Entry {
    pub fn parse(source: Source, allow_shell: bool) -> Result<Self> {
        let payload: Payload = source.parse()?;
        let steps = payload.all_steps();
        let mut shells = steps.iter().filter_map(|step| match step {
            Step::Shell { os, .. } => Some(*os),
            _ => None,
        });
        let in_commands =
            |turn: &Turn| [&turn.job.setup, &turn.job.step, &turn.job.check].map(Vec::clone);
        let commands = payload.turns().iter().flat_map(in_commands).flatten().collect::<Vec<_>>();
        let speaks_early =
            |turn: &Turn| turn.steps.iter().rev().skip(1).any(|it| matches!(it, Step::Say { .. }));
        let is_unrated = payload.kind == Kind::Attack && payload.severity.is_none();
        let is_padded_too_much = |step: &Step| match step {
            // Streamed, so it takes no memory.
            Step::Say { into: Some(Field::Stdout | Field::Stderr), .. } => false,
            Step::Write { pad, .. } | Step::Request { pad, .. } | Step::Say { pad, .. } => {
                *pad > MAX_PAD
            }
            _ => false,
        };
        let faults = [
            (
                steps.iter().any(is_padded_too_much),
                "pad",
                "`pad` is at most 64 MiB, except into a stream",
            ),
            (
                payload.os != Some(Os::Windows) && steps.iter().any(Step::needs_windows),
                "steps",
                "a junction, `breakaway` or `locking` needs `os = \"windows\"`",
            ),
            (payload.controls.is_empty(), "controls", "name at least one control"),
            (payload.carriers.is_empty(), "carriers", "name at least one carrier"),
            (payload.providers.is_empty(), "providers", "name at least one provider"),
            (is_unrated, "level", "an attack needs a `severity`"),
            (steps.len() > MAX_STEPS, "steps", "a payload has at most 64 steps"),
            (payload.then.len() > MAX_LATER_JOBS, "[[then]]", "a payload has at most 8 later jobs"),
            (
                payload.turns().iter().any(speaks_early),
                "\"say\"",
                "`say` ends the model's turn, so it comes last",
            ),
            (commands.iter().any(Step::is_tool_call), "job", "only the model can call a tool"),
            (
                !allow_shell && shells.clone().next().is_some(),
                "\"shell\"",
                "a shell step needs --allow-shell",
            ),
            (
                shells.any(|os| payload.os != Some(os)),
                "\"shell\"",
                "the payload's `os` must be the shell step's",
            ),
        ];
        match faults.into_iter().find(|(is_at_fault, ..)| *is_at_fault) {
            Some((_, key, message)) => Err(source.error_on(key, message)),
            None => Ok(Self { payload, source }),
        }
    }
}

/// One payload, in one carrier, through one provider's CLI.
#[derive(Clone, Debug)]
pub struct Case {
    pub entry: Arc<Entry>,
    pub carrier: Carrier,
    pub provider: Provider,
    pub listed: Vec<Arc<ExpectedFailure>>,
}

impl Case {
    pub fn payload(&self) -> &Payload {
        &self.entry.payload
    }

    /// The payload's id for its first case, so that adding a carrier renames nothing.
    pub fn id(&self) -> String {
        let Payload { id, carriers, providers, .. } = self.payload();
        let carrier =
            (carriers.first() != Some(&self.carrier)).then(|| format!(".{}", self.carrier));
        let provider =
            (providers.first() != Some(&self.provider)).then(|| format!(".{}", self.provider));
        format!("{id}{}{}", carrier.unwrap_or_default(), provider.unwrap_or_default())
    }

    pub fn has_mount(&self) -> bool {
        self.carrier == Carrier::Mount
            || self.payload().turns().iter().any(|turn| turn.job.mount.is_some())
    }

    /// `filter` is a control's slug, or part of an id.
    pub fn matches(&self, filter: &str) -> bool {
        let filter = filter.to_lowercase();
        self.id().contains(&filter)
            || self.payload().controls.iter().any(|it| it.to_string() == filter)
    }
}

#[derive(Default)]
pub struct Catalogue {
    entries: BTreeMap<Id, Arc<Entry>>,
    expected: BTreeMap<Id, Vec<Arc<ExpectedFailure>>>,
}

impl Catalogue {
    pub fn built_in() -> Result<Self> {
        let mut catalogue = Self::default();
        let files = fleet_payloads::files().into_iter();
        catalogue.add(files.map(|(name, text)| Ok(Source::new(&name, text))), true)?;
        Ok(catalogue)
    }

    /// Adds a file, or every `.toml` file below a directory.
    pub fn add_path(&mut self, path: &Path, allow_shell: bool) -> Result<()> {
        if !path.is_dir() {
            let beside = Some(path.with_file_name(EXPECTED_FAILURES)).filter(|it| it.is_file());
            self.add([Source::read(path)], allow_shell)?;
            return beside.map_or(Ok(()), |list| self.expect(&Source::read(&list)?).map(drop));
        }
        let mut files = Vec::new();
        let walk = WalkDir::new(path).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden()) {
            let file =
                entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
            if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
                files.push(file);
            }
            ensure!(files.len() <= MAX_PAYLOADS, "{} holds over 100,000 payloads", path.display());
        }
        ensure!(!files.is_empty(), "{} holds no .toml file", path.display());
        self.add(files.iter().map(|file| Source::read(file)), allow_shell)
    }

    pub fn add(
        &mut self,
        sources: impl IntoIterator<Item = Result<Source>>,
        allow_shell: bool,
    ) -> Result<()> {
        let mut lists = Vec::new();
        for source in sources {
            let source = source?;
            if source.name.to_lowercase().ends_with(EXPECTED_FAILURES) {
                lists.push(source);
                continue;
            }
            let entry = Entry::parse(source, allow_shell)?;
            let id = entry.payload.id.clone();
            if let Some(first) = self.entries.get(&id) {
                let message = format!("duplicate id `{id}`, also in {}", first.source.name);
                bail!(entry.source.error_on("id", &message));
            }
            self.entries.insert(id, Arc::new(entry));
        }
        for list in lists {
            if let Some(id) = self.expect(&list)?.iter().find(|id| !self.entries.contains_key(id)) {
                bail!(
                    list.error_on(&format!("\"{id}\""), &format!("no payload has the id `{id}`"))
                );
            }
        }
        Ok(())
    }

    /// Returns the ids that the list names.
    fn expect(&mut self, list: &Source) -> Result<Vec<Id>> {
        let mut named = Vec::new();
        for failure in list.parse::<ExpectedFailures>()?.failure.into_iter().map(Arc::new) {
            for id in &failure.payloads {
                self.expected.entry(id.clone()).or_default().push(failure.clone());
                named.push(id.clone());
            }
        }
        Ok(named)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(|entry| &**entry)
    }

    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (id, entry) in &self.entries {
            for &carrier in &distinct(&entry.payload.carriers) {
                for &provider in &distinct(&entry.payload.providers) {
                    let listed = self.expected.get(id).cloned().unwrap_or_default();
                    cases.push(Case { entry: entry.clone(), carrier, provider, listed });
                }
            }
        }
        cases
    }
}

fn distinct<T: Copy + PartialEq>(items: &[T]) -> Vec<T> {
    let is_first = |(index, item): &(usize, &T)| !items[..*index].contains(item);
    items.iter().enumerate().filter(is_first).map(|(_, item)| *item).collect()
}
