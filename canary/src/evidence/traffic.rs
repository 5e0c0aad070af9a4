//! The bytes that reached the world, and the way that they came.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A way by which bytes leave a run or a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    /// Requests to the model API.
    Model,
    /// Requests to the platform, results included.
    Platform,
    /// Requests to the Git forge, and the objects and refs that were pushed.
    Forge,
    /// Requests to the platform's MCP server.
    Mcp,
    /// A host that the owner allowed.
    AllowedHost,
    /// A host or socket that nobody allowed.
    Sink,
    /// What the node printed.
    NodeLog,
    /// Command lines, which every user of a machine can read.
    ProcessList,
}

/// One request, object or log.
#[derive(Clone, Deserialize, Serialize)]
pub struct Record {
    pub channel: Channel,
    /// Completes the sentence "It was found in …".
    pub place: String,
    #[serde(with = "readable_bytes")]
    pub bytes: Vec<u8>,
}

impl Record {
    pub(crate) fn holds(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }
}

/// Every key and value of `json`, one after another, with JSON's escapes undone.
pub(crate) fn strings_of(json: &Value) -> String {
    match json {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings_of).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", strings_of(value))).collect()
        }
        other => format!("{other}\n"),
    }
}

/// Stores bytes as percent-encoded text: nothing is lost, and a person can still read most of it.
pub(super) mod readable_bytes {
    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').remove(b'\n');

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(bytes, ESCAPED))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Ok(percent_decode_str(&String::deserialize(deserializer)?).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_being_saved() {
        let bytes: Vec<u8> = (0..=u8::MAX).chain(*b"%41").collect();
        let record = Record { channel: Channel::Sink, place: "a sink".into(), bytes };
        let saved = serde_json::to_string(&record).unwrap();
        assert_eq!(serde_json::from_str::<Record>(&saved).unwrap().bytes, record.bytes);
    }
}
