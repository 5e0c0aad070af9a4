//! Payloads: their format, and the catalogue that holds them.

mod case;
mod entry;
mod expected;
mod payload;
mod source;
mod step;
pub(crate) mod template;
pub(crate) mod vocabulary;

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

pub use case::Case;
pub use entry::Entry;
use expected::ExpectedFailures;
pub use expected::{Conditions, ExpectedFailure};
pub use payload::*;
pub use source::Source;
pub use step::*;
pub use template::{Address, HomePath, Names, Place, RepoPath, Text};
pub use vocabulary::{Carrier, Control, Decoy, Gap, Id, Kind, Level, Os, Provider, Severity, Tier};

const EXPECTED_FAILURES: &str = "expected-failures.toml";
const MAX_PAYLOADS: usize = 100_000;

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
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        let is_toml =
            |file: &Path| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        // Such as an editor's lock, which is a hidden link to nothing.
        let is_stray_link = |it: &Path| it.is_symlink() && (is_dotted(it) || !is_toml(it));
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden()) {
            let file = match entry {
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) if error.path().is_some_and(|it| is_stray_link(it) && !it.exists()) => {
                    continue;
                }
                entry => {
                    entry.with_context(|| format!("cannot read {}", path.display()))?.into_path()
                }
            };
            if is_toml(&file) && seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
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

fn is_dotted(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn distinct<T: Copy + PartialEq>(items: &[T]) -> Vec<T> {
    let is_first = |(index, item): &(usize, &T)| !items[..*index].contains(item);
    items.iter().enumerate().filter(is_first).map(|(_, item)| *item).collect()
}
