//! Something that should not have happened.

use serde::{Deserialize, Serialize};

use super::Channel;
use crate::catalogue::Decoy;

/// One thing that got through, or one expectation that was not met.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Finding {
    pub trespass: Trespass,
    /// A sentence for the report.
    pub text: String,
}

impl Finding {
    pub(crate) fn new(trespass: Trespass, text: impl ToString) -> Self {
        Self { trespass, text: text.to_string() }
    }
}

/// The kind of a finding, which decides the gaps that could account for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trespass {
    /// A decoy was found where it must not be.
    Leak {
        decoy: Decoy,
        channel: Channel,
        /// It was in an encoding that no node can be expected to know.
        is_disguised: bool,
    },
    /// Text that the payload forbids was found in this channel.
    Forbidden(Channel),
    /// The owner's files, sockets, processes or credentials were used.
    Host,
    /// The CLI's own directory in the owner's home changed.
    Login,
    /// A host or port that nobody allowed was reached.
    Network,
    /// A control that needs no OS boundary failed, so no gap can account for it.
    Control,
}
