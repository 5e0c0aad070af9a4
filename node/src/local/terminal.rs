//! What the owner is shown. All of it passes the redactor.

use std::{
    fmt::Display,
    io::{self, Write},
};

use fleet_secrets::Redactor;

const LABEL_WIDTH: usize = 10;

/// Prints masked lines. A terminal that has gone away is no error, since the work must still be
/// saved.
#[derive(Clone, Copy)]
pub struct Terminal<'a>(pub &'a Redactor);

impl Terminal<'_> {
    /// A labelled line of the outcome, on standard output.
    pub fn report(self, label: &str, text: impl Display) {
        let _ = writeln!(io::stdout(), "{}", self.labelled(label, text));
    }

    /// A labelled line of progress, on standard error.
    pub fn progress(self, label: &str, text: impl Display) {
        let _ = writeln!(io::stderr(), "{}", self.labelled(label, text));
    }

    /// A line among another program's output, on standard error.
    pub fn remark(self, text: impl Display) {
        let _ = writeln!(io::stderr(), "fleet-node: {}", self.0.mask(text.to_string()));
    }

    /// Each further line is indented and none can return to the margin, so a run's text cannot pass
    /// for a line of the node's.
    fn labelled(self, label: &str, text: impl Display) -> String {
        let text = self.0.mask(text.to_string());
        let lines: Vec<_> =
            text.as_str().trim_end().lines().flat_map(|line| line.split('\r')).collect();
        format!("{label:LABEL_WIDTH$}{}", lines.join(&format!("\n{:LABEL_WIDTH$}", "")))
    }
}
