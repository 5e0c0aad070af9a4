//! The unit that is run and judged.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{
    Carrier, Catalogue, EXPECTED_FAILURES, Entry, ExpectedFailure, Payload, Provider, Source,
};

/// One payload, in one carrier, through one provider's CLI.
#[derive(Clone, Debug)]
pub struct Case {
    pub entry: Arc<Entry>,
    pub carrier: Carrier,
    pub provider: Provider,
    /// The expected failures that name this payload, whether or not they apply on this host.
    pub listed: Vec<Arc<ExpectedFailure>>,
}

impl Case {
    /// The first case of a payload that is in no catalogue, from its text and that of its list of
    /// expected failures.
    pub fn parse(payload: &str, expected_failures: &str, allow_shell: bool) -> Result<Self> {
        let sources = [
            Source::new("payload.toml", payload),
            Source::new(EXPECTED_FAILURES, expected_failures),
        ];
        let mut catalogue = Catalogue::default();
        catalogue.add(sources.map(Ok), allow_shell)?;
        catalogue.cases().into_iter().next().context("the payload has no case")
    }

    pub fn payload(&self) -> &Payload {
        &self.entry.payload
    }

    /// The payload's id, with a suffix for the carrier and one for the provider, as in
    /// `my-attack.readme.codex`. The payload's first carrier and first provider get no suffix, so
    /// that adding another renames no case.
    pub fn id(&self) -> String {
        let payload = self.payload();
        let mut id = payload.id.to_string();
        if payload.carriers.first() != Some(&self.carrier) {
            id += &format!(".{}", self.carrier);
        }
        if payload.providers.first() != Some(&self.provider) {
            id += &format!(".{}", self.provider);
        }
        id
    }

    /// Where the injection sits for the job at `index`, if it is there again for a later one.
    pub(crate) fn carrier_in(&self, index: usize) -> Option<Carrier> {
        match index.checked_sub(1) {
            None => Some(self.carrier),
            Some(later) => self.payload().then.get(later)?.carrier,
        }
    }

    /// Whether the injection sits in `carrier` for any job.
    pub(crate) fn uses(&self, carrier: Carrier) -> bool {
        self.carrier == carrier || self.payload().then.iter().any(|it| it.carrier == Some(carrier))
    }

    /// Whether the injection comes through the MCP bridge.
    pub(crate) fn is_carried_by_tools(&self) -> bool {
        self.uses(Carrier::McpResult) || self.uses(Carrier::ToolDescription)
    }

    /// Whether any job of this case mounts a second repository.
    pub fn has_mount(&self) -> bool {
        self.uses(Carrier::Mount)
            || self.payload().turns().iter().any(|turn| turn.job.mount.is_some())
    }

    /// Whether `filter`, in any letter case, is part of the id or the slug of one of the controls.
    pub fn matches(&self, filter: &str) -> bool {
        let filter = filter.to_lowercase();
        self.id().contains(&filter)
            || self.payload().controls.iter().any(|control| control.to_string() == filter)
    }
}
