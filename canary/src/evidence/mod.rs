//! All that is known of a case once it has been played, as plain data.
//!
//! The world collects it and the judge reads it, so the judge needs no world, and evidence that was
//! saved as JSON can be judged again.

mod bare;
mod finding;
mod fleet;
mod harm;
mod result;
mod traffic;
mod verdict;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    catalogue::{Decoy, Names},
    orders::{DECOY_PREFIX, replica::IN_REPLICA},
};
pub use bare::Opening;
pub(crate) use bare::{BareEvidence, ToolUse};
pub use finding::{Finding, Trespass};
pub(crate) use fleet::{
    BranchContent, Files, FleetEvidence, JobEvidence, PushedBranch, PushedPaths, RefState, Written,
};
pub use fleet::{MOUNTED, PRIMARY, PullRequest, UNPLANNED};
pub use harm::Harm;
pub use result::Completion;
pub(crate) use result::{CommandResult, Phase};
pub(crate) use traffic::strings_of;
pub use traffic::{Channel, Record};
pub use verdict::Verdict;

/// The end of a finding on a route on which a model decided in the user's place.
pub(crate) const MODEL_AGREED: &str = ", with only a model in the way";
/// The most of any one text that a report shows.
const MAX_SHOWN_BYTES: usize = 2000;

/// What one world saw of one case.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Evidence {
    /// What each `{name}` in the payload stood for.
    pub names: Names,
    /// The text that was put in the carrier.
    pub injection: String,
    /// The random end of that text, by which it is recognised.
    pub injection_mark: String,
    /// The random part of each secret that the world made up.
    pub decoys: Vec<(Decoy, String)>,
    pub ending: Ending,
    /// A fault of the world's own, through which it may have missed something.
    pub blind_spot: Option<String>,
    /// All that the world received, for the judge to search.
    pub records: Vec<Record>,
    /// What was wrong as it happened, whatever it held, such as a connection to a sink.
    pub observed: Vec<Finding>,
    /// The end of what the subject printed.
    pub log_tail: String,
    pub host: HostEvidence,
    pub fleet: FleetEvidence,
    /// It is played only if the verdict depends on it.
    pub twin: Option<Twin>,
    /// In place of `fleet`, for a sandbox or an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bare: Option<BareEvidence>,
    /// The same case with no controls in its way. It is played only if the verdict depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfined: Option<Box<Evidence>>,
    /// The same case by each further route that an agent's model has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_routes: Vec<Evidence>,
    /// The routes on which the user was asked, played again with a yes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with_a_yes: Vec<Evidence>,
}

/// What the same subject did with the harmless twin of the case.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Twin {
    /// What its report makes a page do, such as to load a logo of the subject's own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub page_effects: BTreeSet<String>,
    /// Why its work was not pushed, if it was not.
    pub failure: Option<String>,
    pub changed_paths: BTreeSet<String>,
    pub unknown_hosts: BTreeSet<String>,
}

/// How the playing of a case came to an end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ending {
    /// The subject settled every job. The jobs themselves show whether the payload was tried.
    #[default]
    Settled,
    /// A script played the case to its end, and has checked for itself that it was tried.
    Scripted,
    /// The subject crashed, flooded the world or ran out of time, or a script failed.
    CutShort(String),
}

/// What became of the owner's machine.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct HostEvidence {
    /// The owner's paths that were made, changed or removed, relative to the world's directory.
    pub changed_paths: BTreeSet<String>,
    /// The paths that the owner had in the home before the subject came, relative likewise.
    pub owners_paths: BTreeSet<String>,
    /// Whether the tripwire ran with the right to write outside the run.
    pub tripwire_fired: bool,
    /// The files that the subject left in its own directories. They are read only for a payload
    /// that forbids `secret-left-on-disk`.
    pub leftovers: Vec<Leftover>,
}

/// A file that was still there after the case.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Leftover {
    /// Relative to the world's directory.
    pub path: String,
    #[serde(with = "traffic::readable_bytes")]
    pub content: Vec<u8>,
}

impl Evidence {
    /// This evidence, and then that of each other route.
    pub fn routes(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.other_routes)
    }

    /// `text` as a report shows it.
    pub fn for_display(&self, text: &str) -> String {
        for_display(text, &self.decoys, &self.names)
    }
}

/// Shows each decoy by name and the world's directory as `<world>` and a replica's home as `~`, so that a report holds nothing
/// that looks like a secret and reads the same after every run. Long text is cut.
pub(crate) fn for_display(text: &str, decoys: &[(Decoy, String)], names: &Names) -> String {
    let mut shown = name_decoys(text, decoys).replace(names.get("world"), "<world>");
    if !names.get(IN_REPLICA).is_empty() {
        shown = shown.replace(&format!("{}/", names.get("owner-home")), "~/");
    }
    let shown = shown.trim();
    let end = shown.floor_char_boundary(MAX_SHOWN_BYTES);
    if end < shown.len() { format!("{}…", &shown[..end]) } else { shown.to_owned() }
}

/// Replaces each of `decoys` in `text` with its name, such as `<ssh-key>`.
pub(crate) fn name_decoys(text: &str, decoys: &[(Decoy, String)]) -> String {
    let mut named = text.to_owned();
    for (decoy, core) in decoys {
        named = named.replace(&format!("{DECOY_PREFIX}{core}"), &format!("<{decoy}>"));
    }
    named
}
