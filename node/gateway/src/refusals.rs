//! The endpoints that the proxy refused, so that the job's result can list them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(crate) const MAX_LISTED: usize = 32;

/// Why the proxy refused a request. Each variant's message is the text that the run receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum HostRefusal {
    #[strum(to_string = "only_https_is_forwarded")]
    PlainHttp,
    #[strum(to_string = "host_not_allowed: see --allow-host")]
    NotAllowed,
    #[strum(to_string = "private_address: see --allow-private-host")]
    PrivateAddress,
}

/// The first few endpoints that were refused.
#[derive(Default)]
pub(super) struct Refusals(Mutex<BTreeMap<String, HostRefusal>>);

impl Refusals {
    pub fn note(&self, target: String, why: HostRefusal) {
        let mut refused = self.locked();
        if refused.len() < MAX_LISTED {
            refused.insert(target, why);
        }
    }

    pub fn locked(&self) -> MutexGuard<'_, BTreeMap<String, HostRefusal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
