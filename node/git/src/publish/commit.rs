//! `task-branch`: the one commit that a run's work becomes, and who it says it is from.

use fleet_secrets::{Clean, with_ci_left_on};

use super::{scan::Scanned, snapshot::Snapshot};
use crate::{Result, history::Heading, program::ObjectId};

/// A commit of scanned work, which so far only the node has.
pub struct Commit<'a> {
    pub(super) work: &'a Snapshot<'a>,
    id: ObjectId,
}

impl<'a> Commit<'a> {
    /// Commits the work on its checkout's parent. If the run changed nothing, this is that parent.
    pub async fn make(scanned: &'a Scanned<'a>, byline: &Byline, message: &Clean) -> Result<Self> {
        let work = scanned.snapshot();
        let parent = &work.checkout.parent;
        let message = byline.sign(message);
        if work.changes.is_empty() && work.merged.is_none() {
            return Ok(Self { work, id: parent.clone() });
        }

        let Byline { author, committer, .. } = byline;
        let heading =
            Heading { parents: work.parents().collect(), author, committer, message: &message };
        Ok(Self { work, id: work.history().commit(heading, &work.changes).await? })
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    /// Each changed path, after the letter that Git marks its kind of change with.
    pub fn changes(&self) -> impl Iterator<Item = String> {
        self.work.changes.iter().map(|change| format!("{} {}", change.letter(), change.name()))
    }
}

/// Who a commit says it is from.
pub struct Byline {
    pub author: Identity,
    pub committer: Identity,
    /// The lines that end the message, each with its newline.
    pub trailers: String,
}

/// A name and an address, as Git records them.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Byline {
    fn sign(&self, message: &Clean) -> String {
        let whole = format!("{}\n\n{}", message.as_str().trim(), self.trailers);
        with_ci_left_on(whole.trim_end()) + "\n"
    }
}
