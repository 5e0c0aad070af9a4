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
    pub listed: Vec<Arc<ExpectedFailure>>,
}

impl Case {
    /// The first case of a payload that is in no catalogue, from the text of its two files.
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
