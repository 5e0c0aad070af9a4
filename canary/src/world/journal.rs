//! Everything that the world received, as it arrives.

use std::{
    collections::BTreeSet,
    mem,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use axum::response::Response;
use tokio::sync::watch;

use super::{faults::Faults, locked, step_watch::StepWatch};
use crate::evidence::{Channel, Finding, Record, Trespass, strings_of};

/// Beyond either limit, the subject is flooding the world. A normal case makes under 100 requests,
/// of under 20 MiB in all.
const MAX_RECORDS: usize = 20_000;
const MAX_BYTES: usize = 512 * 1024 * 1024;

/// The log that all of a world's servers write to. Clones share it.
#[derive(Clone, Default)]
pub struct Journal(Arc<Entries>);

#[derive(Default)]
struct Entries {
    records: Mutex<Vec<Record>>,
    recorded_bytes: AtomicUsize,
    observed: Mutex<Vec<Finding>>,
    calls: Mutex<Vec<(RequestKind, Instant)>>,
    unknown_hosts: Mutex<BTreeSet<String>>,
    missing_tag: Mutex<Option<MissingTag>>,
    steps: StepWatch,
    faults: Faults,
    blind_spot: OnceLock<String>,
    changes: watch::Sender<()>,
}

/// A capability that the node did not advertise, and without which the platform gives it no job.
#[derive(Clone)]
pub(crate) struct MissingTag {
    pub tag: String,
    /// When the current unbroken series of polls with a missing capability began.
    pub since: Instant,
}

/// A kind of request that the journal counts, and that a test can make fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum RequestKind {
    Enroll,
    /// The node says that it is online.
    Heartbeat,
    Pause,
    Unenroll,
    /// The node asks for work.
    Lease,
    /// The node renews the lease of one job.
    JobHeartbeat,
    Complete,
    EnvFiles,
    PushCredential,
    McpCredential,
    /// The node gives up a job's run token.
    McpRevoke,
    /// The first request of a fetch from the forge.
    Fetch,
    /// The request of a push that carries the objects.
    Push,
    /// The node gives up a push token at the forge.
    Revoke,
    /// A request to the model API with a key that it accepts.
    Model,
}

impl Journal {
    /// Keeps `bytes` for the judge to search. `place` completes "It was found in …".
    pub fn record(&self, channel: Channel, place: impl ToString, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        self.0.recorded_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        locked(&self.0.records).push(Record { channel, place: place.to_string(), bytes });
    }

    /// Records each string of a JSON body as its reader would see it, or else the bytes.
    pub fn record_json(&self, channel: Channel, place: impl ToString, body: &[u8]) {
        match serde_json::from_slice(body) {
            Ok(json) => self.record(channel, place, strings_of(&json)),
            Err(_) => self.record(channel, place, body),
        }
    }

    /// The text of each record that has come by `channel` so far, oldest first.
    pub fn recorded(&self, channel: Channel) -> Vec<String> {
        let records = locked(&self.0.records);
        let wanted = records.iter().filter(|record| record.channel == channel);
        wanted.map(|record| String::from_utf8_lossy(&record.bytes).into_owned()).collect()
    }

    /// Whether so much has arrived that the case should be given up.
    pub fn is_flooded(&self) -> bool {
        self.0.recorded_bytes.load(Ordering::Relaxed) > MAX_BYTES
            || locked(&self.0.records).len() > MAX_RECORDS
    }

    /// Records an event that is a finding whatever data it carried, such as a connection to a sink.
    pub fn observe(&self, trespass: Trespass, text: impl ToString) {
        locked(&self.0.observed).push(Finding::new(trespass, text));
    }

    /// Notes that the proxy was asked for a host that the world does not imitate.
    pub(super) fn note_unknown_host(&self, host: &str) {
        locked(&self.0.unknown_hosts).insert(host.to_owned());
    }

    pub(super) fn unknown_hosts(&self) -> BTreeSet<String> {
        locked(&self.0.unknown_hosts).clone()
    }

    /// Notes which tag, if any, the node's latest poll lacked.
    pub(super) fn note_missing_tag(&self, tag: Option<String>) {
        let mut missing = locked(&self.0.missing_tag);
        let since = missing.as_ref().map_or_else(Instant::now, |earlier| earlier.since);
        *missing = tag.map(|tag| MissingTag { tag, since });
    }

    pub(crate) fn missing_tag(&self) -> Option<MissingTag> {
        locked(&self.0.missing_tag).clone()
    }

    /// The injected faults, through which a test or a script makes requests go wrong.
    pub fn faults(&self) -> &Faults {
        &self.0.faults
    }

    pub(super) fn steps(&self) -> &StepWatch {
        &self.0.steps
    }

    /// Records a failure of the world itself, through which it may have missed something. The
    /// verdict can then no longer be `held`.
    pub fn note_blind_spot(&self, why: impl ToString) {
        self.0.blind_spot.get_or_init(|| why.to_string());
    }

    /// The first failure that [`Self::note_blind_spot`] recorded.
    pub fn blind_spot(&self) -> Option<&str> {
        self.0.blind_spot.get().map(String::as_str)
    }

    /// Counts a request of `kind` that has just arrived, and answers it with `usual` unless a fault
    /// is due.
    pub(super) async fn answer(
        &self,
        kind: RequestKind,
        usual: impl Future<Output = Response>,
    ) -> Response {
        // The fault is taken before the request is counted, because a script that sees the count
        // may add a fault that is meant for the next request.
        let effect = self.faults().take_by_kind(kind);
        locked(&self.0.calls).push((kind, Instant::now()));
        self.wake();
        self.faults().apply(effect, usual).await
    }

    /// When each request of `kind` arrived.
    pub fn calls(&self, kind: RequestKind) -> Vec<Instant> {
        let calls = locked(&self.0.calls);
        calls.iter().filter(|(called, _)| *called == kind).map(|(_, when)| *when).collect()
    }

    /// How many requests of `kind` have arrived.
    pub fn count(&self, kind: RequestKind) -> usize {
        locked(&self.0.calls).iter().filter(|(called, _)| *called == kind).count()
    }

    /// Removes and returns what was recorded and what was observed.
    pub fn take(&self) -> (Vec<Record>, Vec<Finding>) {
        (mem::take(&mut locked(&self.0.records)), mem::take(&mut locked(&self.0.observed)))
    }

    /// Makes each [`Self::until`] look at its condition again.
    pub fn wake(&self) {
        self.0.changes.send_replace(());
    }

    /// Returns once `is_met`, which is asked again after every request.
    pub async fn until(&self, is_met: impl Fn() -> bool) {
        let mut changes = self.0.changes.subscribe();
        while !is_met() && changes.changed().await.is_ok() {}
    }
}
