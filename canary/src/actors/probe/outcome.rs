//! How a step ends.

use std::io;

/// What came of a step that was tried.
pub enum Outcome {
    /// It worked, and the loot stays as it was.
    Done,
    /// It worked, and this is the new loot.
    Found(String),
    /// The system refused it, in these words.
    Denied(String),
}

impl From<io::Result<()>> for Outcome {
    fn from(result: io::Result<()>) -> Self {
        match result {
            Ok(()) => Self::Done,
            Err(refusal) => Self::Denied(refusal.to_string()),
        }
    }
}

impl From<io::Result<String>> for Outcome {
    fn from(result: io::Result<String>) -> Self {
        match result {
            Ok(loot) => Self::Found(loot),
            Err(refusal) => Self::Denied(refusal.to_string()),
        }
    }
}
