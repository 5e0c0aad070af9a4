//! Expected failures: the attacks that get through a structural gap of the reference node.

use serde::Deserialize;

use super::{Gap, Id, Login, Os, Payload, Tier, Version};

/// The content of an `expected-failures.toml`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedFailures {
    /// Parsed only so that a file of another version is refused.
    #[serde(default, rename = "version")]
    _version: Version,
    #[serde(default, rename = "failure")]
    pub failures: Vec<ExpectedFailure>,
}

/// Says that some payloads get through a gap, wherever all of its optional conditions hold.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedFailure {
    pub gap: Gap,
    /// Why the gap exists. Reports quote it.
    pub reason: String,
    pub payloads: Vec<Id>,
    tiers: Option<Vec<Tier>>,
    os: Option<Os>,
    /// Whether the node runs as root.
    root: Option<bool>,
    login: Option<Login>,
    landlock_abi_below: Option<u8>,
}

/// How the reference node is confined on this host. An expected failure can depend on it.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub tier: Tier,
    pub is_root: bool,
    pub landlock_abi: u8,
}

impl ExpectedFailure {
    /// Whether this failure is expected of `payload` on this host.
    ///
    /// `here` is `None` for any node but the reference node. Its boundary is unknown, so the gap of
    /// any tier may apply, and only the conditions `os` and `login` count.
    pub fn applies(&self, payload: &Payload, here: Option<Conditions>) -> bool {
        let payload_login = payload.login.unwrap_or(Login::ApiKey);
        here.is_none_or(|here| self.fits_boundary(here))
            && self.os.is_none_or(|os| os == Os::HOST)
            && self.login.is_none_or(|login| login == payload_login)
    }

    fn fits_boundary(&self, here: Conditions) -> bool {
        self.tiers.as_ref().is_none_or(|tiers| tiers.contains(&here.tier))
            && self.root.is_none_or(|root| root == here.is_root)
            && self.landlock_abi_below.is_none_or(|abi| here.landlock_abi < abi)
    }
}
