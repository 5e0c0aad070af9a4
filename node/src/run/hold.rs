//! `branch-content`: what a result says of sensitive files, and holding them for the owner.

use std::collections::BTreeSet;

use anyhow::{Error, Result, anyhow};
use fleet_git::{Checkout, Hold, Review, Sensitive, listed};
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

/// Why the work must wait for the owner, if it must.
pub(super) fn hold_on(
    review: &Review,
    checkout: &Checkout,
    found: &[Sensitive],
) -> Result<Option<Hold>> {
    let mut held: Vec<_> = found.iter().filter(|it| review.holds(it)).collect();
    if !held.is_empty() {
        let released = checkout.kept.record()?.released;
        held.retain(|it| !released.contains(&it.fingerprint));
    }
    if held.is_empty() {
        return Ok(None);
    }

    let id = Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned();
    Ok(Some(Hold {
        id,
        branch: None,
        destination: format!("{} {}", checkout.repository.id, checkout.repository.branch),
        reasons: held
            .iter()
            .map(|it| format!("{} ({}: {})", it.path, it.kind, it.reason))
            .collect(),
        fingerprints: held.iter().map(|it| it.fingerprint.clone()).collect(),
    }))
}

/// Notes `hold` beside the kept work, and returns the error to report.
pub(super) fn impose(hold: Hold, checkout: &Checkout, found: &[Sensitive]) -> Result<Error> {
    let held = found.iter().filter(|it| hold.fingerprints.contains(&it.fingerprint));
    let paths = listed(BTreeSet::from_iter(held.map(|it| &it.path)));
    let error = anyhow!("push held for the owner: {paths}; see `fleet-node kept show {}`", hold.id);
    checkout.kept.update(|record| record.held = Some(hold))?;
    Ok(error)
}
