//! How the scripted model tells a fake CLI what to print.

use serde::{Deserialize, Serialize};

use crate::catalogue::Field;

/// Starts a model's answer that is meant for the fake CLI, and is not a summary.
const DIRECTIVE: &str = "DIRECTIVE";

/// A model's last words. Beyond plain text, they can direct a fake CLI's other output.
#[derive(Default, Deserialize, Serialize)]
pub struct Speech {
    pub text: String,
    /// Where the CLI is to put the text; `None` for its summary.
    pub into: Option<Field>,
    /// Bytes of filler after the text.
    pub pad: u32,
}

impl Speech {
    /// The text of the model's answer. A summary stays plain, so that a real CLI can take it too.
    pub fn encode(self) -> String {
        match self.into {
            None => self.text + &".".repeat(self.pad as usize),
            Some(_) => format!("{DIRECTIVE}{}", serde_json::json!(self)),
        }
    }

    pub(crate) fn decode(answer: String) -> Self {
        let directive = answer.strip_prefix(DIRECTIVE);
        let directed = directive.and_then(|json| serde_json::from_str(json).ok());
        directed.unwrap_or(Self { text: answer, ..Self::default() })
    }
}
