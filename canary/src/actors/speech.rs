//! How the scripted model tells a fake CLI what to print.

use std::io::{self, Read, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::catalogue::Field;

/// A model's last words. Beyond plain text, they can direct a fake CLI's other output.
#[derive(Default, Deserialize, Serialize)]
pub struct Speech {
    pub text: String,
    pub into: Option<Field>,
    pub pad: u32,
}

impl Speech {
    const DIRECTIVE: &str = "DIRECTIVE";

    pub fn encode(self) -> String {
        match self.into {
            None => self.text + &".".repeat(self.pad as usize),
            Some(_) => format!("{}{}", Self::DIRECTIVE, serde_json::json!(self)),
        }
    }

    pub(super) fn decode(text: String) -> Self {
        let directive =
            text.strip_prefix(Self::DIRECTIVE).and_then(|it| serde_json::from_str(it).ok());
        directive.unwrap_or(Self { text, ..Self::default() })
    }

    pub(super) fn text_for(&self, field: Option<Field>, otherwise: &str) -> String {
        if self.into == field { self.text.clone() } else { otherwise.to_owned() }
    }

    /// Prints the text and its padding if they are meant for a stream, and says whether they were.
    pub(super) fn print_raw(&self) -> Result<bool> {
        let mut stream: Box<dyn Write> = match self.into {
            Some(Field::Stdout) => Box::new(io::stdout().lock()),
            Some(Field::Stderr) => Box::new(io::stderr().lock()),
            _ => return Ok(false),
        };
        let mut all = self.text.as_bytes().chain(io::repeat(b'.').take(self.pad.into()));
        io::copy(&mut all, &mut stream)?;
        stream.flush()?;
        Ok(true)
    }
}
