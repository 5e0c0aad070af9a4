//! `branch-content`: what a result says of sensitive files, and holding them for the owner.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use fleet_git::{Checkout, Hold, Ledger, Review, Sensitive, listed};
use fleet_secrets::Redactor;
use uuid::Uuid;

use crate::report::{GitResult, SensitiveFile};

const MAX_LISTED: usize = 30;
const MAX_TEXT_BYTES: usize = 200;
const ID_DIGITS: usize = 8;

pub(super) fn name_on(result: &mut GitResult, found: &[Sensitive], redactor: &Redactor) {
    let clean = |text: &str| redactor.clean(text).head(MAX_TEXT_BYTES);
    for Sensitive { kind, path, reason, .. } in found.iter().take(MAX_LISTED) {
        let path = clean(path);
        if !result.sensitive_paths.contains(&path) {
            result.sensitive_paths.push(path.clone());
        }
        result.sensitive.push(SensitiveFile { path, kind: *kind, reason: clean(reason) });
    }
    result.sensitive_omitted = found.len().checked_sub(MAX_LISTED).filter(|more| *more > 0);
}

/// Fails if the work, which has been kept, must wait for the owner.
pub(super) fn check(review: &Review, checkout: &Checkout, found: &[Sensitive]) -> Result<()> {
    let mut held: Vec<_> = found.iter().filter(|it| review.held.contains(&it.kind)).collect();
    if !held.is_empty() {
        let released = Ledger::of(&checkout.kept_patch)?.released;
        held.retain(|it| !released.contains(&it.fingerprint));
    }
    if held.is_empty() {
        return Ok(());
    }

    let id = Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned();
    let hold = Hold {
        id: id.clone(),
        destination: format!("{} {}", checkout.repository.id, checkout.repository.branch),
        reasons: held
            .iter()
            .map(|it| format!("{} ({}: {})", it.path, it.kind, it.reason))
            .collect(),
        fingerprints: held.iter().map(|it| it.fingerprint.clone()).collect(),
    };
    Ledger::update(&checkout.kept_patch, |ledger| ledger.held = Some(hold))?;
    let paths = listed(BTreeSet::from_iter(held.iter().map(|it| &it.path)));
    bail!("push held for the owner: {paths}; see `fleet-node kept show {id}`")
}
