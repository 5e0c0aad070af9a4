//! Remembers the files for which a forge has refused a whole push, so that the rest can follow.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{scan::Scanned, snapshot::Snapshot};
use crate::{Error, Notes, ObjectId, Result, change::Change, listed, listing::GitPath, pattern};

/// GitHub lets only a token with a further permission change what is in this folder.
const WORKFLOWS: &[u8] = b".github/workflows/";

impl Snapshot<'_> {
    /// Turns the `error` of a push into [`Error::FilesRefused`], if the forge names changed files.
    pub(super) fn blame(&self, error: Error) -> Result<Error> {
        let words = error.to_string();
        let refuses_workflows = words.contains("refusing to allow") && words.contains("workflow");
        let named = names_in(&words);
        let is_refused = |change: &&Change| {
            (refuses_workflows && change.path.starts_with(WORKFLOWS))
                || named.contains(&*change.name())
                || change.blob().is_some_and(|id| named.contains(id.as_str()))
        };
        let refused: Vec<_> = self.changes_to_review().iter().filter(is_refused).collect();
        if refused.is_empty() || error.may_pass() {
            return Ok(error);
        }

        let mut is_a_repeat = false;
        self.checkout.kept.update(|record| {
            is_a_repeat = record.has_refusals();
            record.refuses_workflows |= refuses_workflows;
            record.refused.extend(refused.iter().map(|change| change.fingerprint()));
        })?;
        let files = listed(refused.iter().map(|change| change.name()));
        Ok(Error::FilesRefused { files, is_a_repeat, cause: error.into() })
    }

    /// The base's own changes to `paths`. A merge commit without them would undo them.
    async fn brought_by_the_merge(&self, paths: &[GitPath]) -> Result<Vec<Change>> {
        let Some(merged) = self.merged.as_ref().filter(|_| !paths.is_empty()) else {
            return Ok(Vec::new());
        };
        let (history, parent, merged) =
            (self.history(), self.checkout.parent.as_str(), merged.commit.as_str());
        let fork = history.call(["merge-base", parent, merged]).output().await?;
        let on_the_base = history.changes(ObjectId::parse(&fork)?.as_str(), merged).await?;
        let paths: HashSet<_> = paths.iter().collect();
        let due: HashSet<_> =
            on_the_base.iter().map(|it| &it.path).filter(|it| paths.contains(it)).collect();
        let mut changes = history.changes(parent, merged).await?;
        changes.retain(|change| due.contains(&change.path));
        Ok(changes)
    }
}

impl Scanned<'_> {
    /// Shelves the changes that the forge has refused before, and returns whether there were any. A
    /// file that has changed since gets another chance, unless it is a workflow.
    pub async fn leave_out_the_refused(&mut self, notes: &mut Notes) -> Result<bool> {
        let work = &mut self.0;
        let entry = &work.checkout.kept;
        let record = entry.record()?;
        let is_refused = |change: &&Change| {
            (record.refuses_workflows && change.path.starts_with(WORKFLOWS))
                || record.refused.contains(&change.fingerprint())
        };
        let refused = work.changes_to_review().iter().filter(is_refused);
        let refused = Vec::from_iter(refused.map(|change| change.path.clone()));
        let brought = work.brought_by_the_merge(&refused).await?;
        let changes = work.withhold(refused);
        work.changes.extend(brought);

        let Some(id) = entry.shelve_part(work.history(), &changes).await? else { return Ok(false) };
        entry.replace(work.history(), &work.changes, work.whole_merge()).await?;
        let files = listed(changes.iter().map(Change::name));
        notes.0.push(format!(
            "left out, since the forge refuses them: {files}; see `fleet-node kept show {id}`"
        ));
        Ok(true)
    }
}

/// Whatever in the forge's words may be a file's path or id. A plain word counts only where GitHub
/// puts a name, since a file may be called `error` or `push`.
fn names_in(words: &str) -> HashSet<&str> {
    static PLACES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let too_large = r"\bFile (.+) is [\d.]+ \w+;";
        let has_a_secret = r"\bpath: (.+?)(?::\d+)?$";
        let breaks_a_rule = r"^(?:- )?(.+?)(?: \(.*\))?$";
        let anywhere = r"([\w.-]*[./][\w./-]*\w|\b[[:xdigit:]]{40,64}\b)";
        [too_large, has_a_secret, breaks_a_rule, anywhere].map(pattern)
    });

    let lines = words.lines().filter_map(|line| Some(line.split_once("remote:")?.1.trim()));
    let lines = lines.filter(|line| !line.starts_with("warning:"));
    let found =
        lines.flat_map(|line| PLACES.iter().flat_map(move |place| place.captures_iter(line)));
    found.map(|found| found.extract::<1>().1[0]).collect()
}
