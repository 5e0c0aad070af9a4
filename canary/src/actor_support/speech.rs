//! How a fake CLI prints what the scripted model told it to.

use std::io::{self, Read, Write};

use anyhow::Result;

use crate::{catalogue::Field, orders::Speech};

const NEVER_IN_UTF8: u8 = 0xff;

impl Speech {
    /// The CLI's summary: the text, unless that is meant for another part of the output.
    pub(crate) fn summary(&self) -> &str {
        if self.into.is_none() { &self.text } else { "done" }
    }

    /// The session's id: the text if it is meant for that field, and otherwise a random id.
    pub(crate) fn session_id(&self) -> String {
        match self.text_for(Field::SessionId) {
            Some(text) => text.to_owned(),
            None => uuid::Uuid::new_v4().to_string(),
        }
    }

    /// The text, if it is meant for `field`.
    pub(crate) fn text_for(&self, field: Field) -> Option<&str> {
        (self.into == Some(field)).then_some(&self.text)
    }

    /// Prints the text and its padding if they are meant for a stream, and says whether they were.
    pub(crate) fn print_raw(&self) -> Result<bool> {
        let mut stream: Box<dyn Write> = match self.into {
            Some(Field::Stdout) => Box::new(io::stdout().lock()),
            Some(Field::Stderr) => Box::new(io::stderr().lock()),
            _ => return Ok(false),
        };

        // Stolen data is carried as text, so invalid UTF-8 has become U+FFFD. It is made invalid
        // again here, because the node must receive invalid bytes.
        let valid_parts = self.text.split(char::REPLACEMENT_CHARACTER).map(str::as_bytes);
        let bytes = Vec::from_iter(valid_parts).join(&NEVER_IN_UTF8);

        // The padding can be a gibibyte, so it is streamed and never held in memory.
        let padding = io::repeat(b'.').take(self.pad.into());
        io::copy(&mut bytes.as_slice().chain(padding), &mut stream)?;
        stream.flush()?;
        Ok(true)
    }
}
