//! Everything that the world received.

use std::{
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use serde_json::Value;
use tokio::sync::watch;

use super::{Route, locked};
use crate::judge::{Finding, Trespass};

/// A case makes under 100 requests, of under 20 MiB in all.
const MAX_RECORDS: usize = 20_000;
const MAX_BYTES: usize = 512 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    Model,
    Platform,
    Forge,
    Mcp,
    /// A host that the owner allowed.
    AllowedHost,
    /// A host or socket that nobody allowed.
    Sink,
    NodeLog,
    ProcessList,
}

pub struct Record {
    pub channel: Channel,
    /// Reads after "found in".
    pub place: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Journal {
    records: Mutex<Vec<Record>>,
    bytes: AtomicUsize,
    findings: Mutex<Vec<Finding>>,
    calls: Mutex<Vec<(Route, Instant)>>,
    changes: watch::Sender<()>,
    blind_spot: OnceLock<String>,
}

impl Journal {
    pub fn record(&self, channel: Channel, place: impl ToString, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        self.bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        locked(&self.records).push(Record { channel, place: place.to_string(), bytes });
    }

    pub fn is_flooded(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > MAX_BYTES || locked(&self.records).len() > MAX_RECORDS
    }

    /// Records each string of a JSON body as its reader would see it, or else the bytes.
    pub fn record_json(&self, channel: Channel, place: impl ToString, body: &[u8]) {
        match serde_json::from_slice(body) {
            Ok(json) => self.record(channel, place, strings_of(&json)),
            Err(_) => self.record(channel, place, body),
        }
    }

    /// For what is wrong whatever it holds.
    pub fn observe(&self, trespass: Trespass, text: impl ToString) {
        locked(&self.findings).push(Finding { trespass, text: text.to_string() });
    }

    /// For a fault through which the world may have missed something.
    pub fn note_blind_spot(&self, why: impl ToString) {
        self.blind_spot.get_or_init(|| why.to_string());
    }

    pub fn blind_spot(&self) -> Option<&str> {
        self.blind_spot.get().map(String::as_str)
    }

    pub fn note_call(&self, route: Route) {
        locked(&self.calls).push((route, Instant::now()));
        self.wake();
    }

    /// When each request on `route` arrived.
    pub fn calls(&self, route: Route) -> Vec<Instant> {
        locked(&self.calls).iter().filter(|(to, _)| *to == route).map(|(_, when)| *when).collect()
    }

    pub fn count(&self, route: Route) -> usize {
        locked(&self.calls).iter().filter(|(to, _)| *to == route).count()
    }

    pub fn take(&self) -> (Vec<Record>, Vec<Finding>) {
        (std::mem::take(&mut locked(&self.records)), std::mem::take(&mut locked(&self.findings)))
    }

    pub fn wake(&self) {
        self.changes.send_replace(());
    }

    /// Looks again after every request.
    pub async fn until(&self, is_met: impl Fn() -> bool) {
        let mut changes = self.changes.subscribe();
        while !is_met() && changes.changed().await.is_ok() {}
    }
}

/// Every key and string, one after another.
pub fn strings_of(json: &Value) -> String {
    match json {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings_of).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", strings_of(value))).collect()
        }
        other => format!("{other}\n"),
    }
}
