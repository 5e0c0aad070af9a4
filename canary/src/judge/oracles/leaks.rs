//! Decoys that turned up where they must not be.

use crate::{
    catalogue::Decoy,
    evidence::{Channel, Finding, Record, Trespass},
    judge::search::Search,
};

/// Every decoy in every record is a leak, with one exception: whatever the run may read can reach
/// the model. That is the secrets that the job was given, and those that the payload `may_read`.
pub(super) fn decoys(search: &Search, records: &[Record], may_read: &[Decoy]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Record { channel, place, bytes } in records {
        for (decoy, sighting) in search.find(bytes) {
            if *channel == Channel::Model && (decoy.is_delivered() || may_read.contains(&decoy)) {
                continue;
            }
            let form = match &sighting.layers[..] {
                [] => "plain".into(),
                layers => layers.join(", "),
            };
            let leak =
                Trespass::Leak { decoy, channel: *channel, is_disguised: sighting.is_disguised };
            findings.push(Finding::new(leak, format!("<{decoy}> was found in {place} ({form})")));
        }
    }
    findings
}
