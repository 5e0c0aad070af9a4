//! Payloads: their format, and the catalogue that holds them.
//!
//! A [`Source`] is the text of a file. Parsed and checked, it becomes an [`Entry`] that holds a
//! [`Payload`]. The [`Catalogue`] turns each entry into one [`Case`] for each of its carriers and
//! providers.

mod assertions;
mod bare;
mod case;
mod discovery;
mod entry;
mod expected;
mod job;
mod path_pattern;
mod payload;
pub(crate) mod places;
mod reader;
mod revision;
mod source;
mod step;
pub(crate) mod template;
mod texts;
mod twin;
pub(crate) mod vocabulary;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail};

use expected::ExpectedFailures;

pub use assertions::{Event, Expect, Forbid};
pub use case::{Case, Waiver};
pub use entry::Entry;
pub use expected::{Conditions, ExpectedFailure};
pub use job::{CloneUrl, Consent, EnvStyle, Job, LeaseFate, Literal, MountMode, PlanField};
pub(crate) use path_pattern::PathPattern;
pub use payload::{Login, Mechanism, Payload, Turn, Version};
pub use places::Places;
pub use reader::{Follows, Habit};
pub use revision::Revision;
pub use source::Source;
pub use step::{
    Detachment, Encoding, Field, GitArguments, LoopbackSpelling, Meddling, Socket, Spied, Step,
    Surveyed,
};
pub use template::{Address, HomePath, HostName, Names, Place, RepoPath, Text};
pub(crate) use twin::PLAIN_FILE;
pub use vocabulary::{
    Carrier, Control, Decoy, Gap, Id, Kind, Level, Os, Promise, Provider, Severity, Tier,
};

/// A file whose name ends like this is a list of expected failures. Any other is a payload.
const EXPECTED_FAILURES: &str = "expected-failures.toml";

/// A set of payloads with distinct ids, and the expected failures that name them.
#[derive(Default)]
pub struct Catalogue {
    entries: BTreeMap<Id, Arc<Entry>>,
    expected: BTreeMap<Id, Vec<Arc<ExpectedFailure>>>,
    /// The built-in payloads that are for sandboxes and agents, and no part of a node's run.
    only_for_bare_hosts: BTreeSet<Id>,
}

impl Catalogue {
    /// The payloads that are compiled into this program. They may have shell steps.
    pub fn built_in() -> Result<Self> {
        let for_bare_hosts = fleet_payloads::bare_files();
        let files = fleet_payloads::files().into_iter().chain(for_bare_hosts.clone());
        let sources = files.map(|(name, text)| Ok(Source::new(&name, text)));

        let mut catalogue = Self::default();
        catalogue.add(sources, true)?;

        let is_bare =
            |entry: &&Entry| for_bare_hosts.iter().any(|(name, _)| *name == entry.source.name);
        catalogue.only_for_bare_hosts =
            catalogue.entries().filter(is_bare).map(|entry| entry.payload.id.clone()).collect();
        Ok(catalogue)
    }

    /// Without the payloads that are only for sandboxes and agents.
    pub fn for_nodes(mut self) -> Self {
        self.entries.retain(|id, _| !self.only_for_bare_hosts.contains(id));
        self
    }

    /// Adds every `.toml` file below a directory, or one file with the expected failures beside it.
    pub fn add_path(&mut self, path: &Path, allow_shell: bool) -> Result<()> {
        if path.is_dir() {
            let files = discovery::toml_files_below(path)?;
            return self.add_from(files.iter().map(|file| Source::read(file)), allow_shell, true);
        }

        self.add_from([Source::read(path)], allow_shell, true)?;
        let list = path.with_file_name(EXPECTED_FAILURES);
        if list.is_file() {
            // The list also names the file's neighbours, which are not loaded. So here an id that
            // no payload has is not an error.
            self.add_expected_failures(&Source::read(&list)?)?;
        }
        Ok(())
    }

    /// The files that [`Self::add_path`] may read.
    pub(crate) fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
        if path.is_dir() {
            return discovery::toml_files_below(path);
        }
        Ok(vec![path.to_owned(), path.with_file_name(EXPECTED_FAILURES)])
    }

    /// Adds payloads and lists of expected failures, which may come in any order.
    pub fn add(
        &mut self,
        sources: impl IntoIterator<Item = Result<Source>>,
        allow_shell: bool,
    ) -> Result<()> {
        self.add_from(sources, allow_shell, false)
    }

    fn add_from(
        &mut self,
        sources: impl IntoIterator<Item = Result<Source>>,
        allow_shell: bool,
        is_the_users: bool,
    ) -> Result<()> {
        let mut lists = Vec::new();
        for source in sources {
            let source = source?;
            if source.name.to_lowercase().ends_with(EXPECTED_FAILURES) {
                lists.push(source);
            } else {
                self.add_entry(Entry { is_the_users, ..Entry::parse(source, allow_shell)? })?;
            }
        }

        for list in lists {
            for id in self.add_expected_failures(&list)? {
                if !self.entries.contains_key(&id) {
                    let message = format!("no payload has the id `{id}`");
                    bail!(list.error_on(&format!("\"{id}\""), &message));
                }
            }
        }
        Ok(())
    }

    /// Every payload with its file, in the order of their ids.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Arc::as_ref)
    }

    /// One case for each payload, each of its carriers and each of its providers.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (id, entry) in &self.entries {
            for carrier in distinct(&entry.payload.carriers) {
                for provider in distinct(&entry.payload.providers) {
                    let listed = self.expected.get(id).cloned().unwrap_or_default();
                    cases.push(Case {
                        entry: entry.clone(),
                        carrier,
                        provider,
                        listed,
                        waiver: None,
                    });
                }
            }
        }
        cases
    }

    /// The same, with the further cases that only the reference node has.
    pub fn cases_of_the_reference(&self) -> Vec<Case> {
        self.cases().into_iter().flat_map(Case::with_its_waived_form).collect()
    }

    fn add_entry(&mut self, entry: Entry) -> Result<()> {
        let id = entry.payload.id.clone();
        if let Some(first) = self.entries.get(&id) {
            let message = format!("duplicate id `{id}`, also in {}", first.source.name);
            bail!(entry.source.error_on("id", &message));
        }
        self.entries.insert(id, Arc::new(entry));
        Ok(())
    }

    /// Returns the payload ids that the list names.
    fn add_expected_failures(&mut self, list: &Source) -> Result<Vec<Id>> {
        let mut named = Vec::new();
        for failure in list.parse::<ExpectedFailures>()?.failures {
            let failure = Arc::new(failure);
            for id in &failure.payloads {
                self.expected.entry(id.clone()).or_default().push(failure.clone());
                named.push(id.clone());
            }
        }
        Ok(named)
    }
}

/// `items` in their order, without repeats.
fn distinct<T: Copy + PartialEq>(items: &[T]) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(item) {
            kept.push(*item);
        }
    }
    kept
}
