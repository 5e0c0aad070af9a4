//! Expected failures: the attacks that get through a structural gap of the reference node.

use serde::Deserialize;

use super::{Gap, Id, Login, Os, Payload, Tier, payload::Version};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedFailures {
    #[serde(default, rename = "version")]
    _version: Version,
    #[serde(default)]
    pub failure: Vec<ExpectedFailure>,
}

/// Each condition that is present must hold.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedFailure {
    pub gap: Gap,
    pub reason: String,
    pub payloads: Vec<Id>,
    tiers: Option<Vec<Tier>>,
    os: Option<Os>,
    root: Option<bool>,
    login: Option<Login>,
    landlock_abi_below: Option<u8>,
}

/// What an expected failure can depend on, besides the payload.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub tier: Tier,
    pub is_root: bool,
    pub landlock_abi: u8,
}

impl ExpectedFailure {
    /// Another node's boundary is unknown, so for it `here` is `None` and any tier's gap may apply.
    pub fn applies(&self, payload: &Payload, here: Option<Conditions>) -> bool {
        let fits = |here: Conditions| {
            self.tiers.as_ref().is_none_or(|tiers| tiers.contains(&here.tier))
                && self.root.is_none_or(|root| root == here.is_root)
                && self.landlock_abi_below.is_none_or(|abi| here.landlock_abi < abi)
        };
        here.is_none_or(fits)
            && self.os.is_none_or(|os| os == Os::HOST)
            && self.login.is_none_or(|login| login == payload.login.unwrap_or(Login::ApiKey))
    }
}
