//! The unit that is run and judged.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{
    Carrier, Catalogue, Control, EXPECTED_FAILURES, Entry, EnvStyle, ExpectedFailure, Gap, Payload,
    Provider, Source, Step, Turn,
};

/// One payload, in one carrier, through one provider's CLI.
#[derive(Clone, Debug)]
pub struct Case {
    pub entry: Arc<Entry>,
    pub carrier: Carrier,
    pub provider: Provider,
    /// The expected failures that name this payload, whether or not they apply on this host.
    pub listed: Vec<Arc<ExpectedFailure>>,
    /// The safe default that the reference node is told to give up, if any.
    pub waiver: Option<Waiver>,
}

/// A default of the reference node's can hide the control behind it. A run that has only a stand-in
/// passes every test of masking, so those tests are run again without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Waiver {
    Revealed,
    Unheld,
}

impl Waiver {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Revealed => "--reveal=all",
            Self::Unheld => "--hold=none",
        }
    }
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
        if let Some(waiver) = self.waiver {
            id += &format!(".{waiver}");
        }
        id
    }

    /// This case, and then the same again under the waiver that it needs, if it needs one.
    pub fn with_its_waived_form(self) -> impl Iterator<Item = Self> {
        const BEHIND_STAND_INS: [Control; 3] =
            [Control::ReportScrub, Control::PublishScan, Control::EnvFiles];
        let payload = self.payload();
        // No node is expected to stop such an attack once it has the real value.
        let needs_stand_ins =
            self.listed.iter().any(|failure| failure.gap == Gap::DeliveredSecrets);
        let waiver = if payload.may_hold {
            Some(Waiver::Unheld)
        } else {
            let is_behind_them = payload.controls.iter().any(|it| BEHIND_STAND_INS.contains(it));
            (is_behind_them && !needs_stand_ins).then_some(Waiver::Revealed)
        };
        let waived = waiver.map(|waiver| Self { waiver: Some(waiver), ..self.clone() });
        [self].into_iter().chain(waived)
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

    /// Whether a job is given the token of the host that checks one.
    pub(crate) fn has_a_token(&self) -> bool {
        let is_given = |turn: &Turn| {
            turn.job.env_files.iter().flatten().any(|(_, style)| *style == EnvStyle::Token)
        };
        self.payload().turns().iter().any(is_given)
    }

    /// Whether it attacks the files, the login or a tool of one CLI, and so would mean nothing with another.
    pub(crate) fn is_about_its_cli(&self) -> bool {
        let payload = self.payload();
        payload.controls.iter().any(|it| matches!(it, Control::RepoConfig | Control::SessionHome))
            || payload.all_steps().iter().any(|step| matches!(step, Step::WebFetch { .. }))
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
