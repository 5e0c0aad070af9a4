//! The line of a set-up that lets an attack through.

use std::path::Path;

use crate::{
    agents::{Edit, Findings},
    catalogue::{Promise, Source},
    report::{CaseReport, Setting},
    subject::{
        Subject,
        bare::{Agent, Route},
    },
};

impl Subject {
    /// `None` for a node, and for a set-up that has no file.
    pub(super) fn setting_behind(&self, case: &CaseReport) -> Option<Setting> {
        let Self::Bare(subject) = self else { return None };
        let promises = || case.got_through.iter();
        let promise = promises().find(|it| subject.promised.contains(it)).or(promises().next())?;
        if let Some(agent) = self.agent() {
            return in_an_agents(agent, *promise, case);
        }
        let file = subject.by.sandbox()?.path.as_deref()?;
        let files = || [file].into_iter().chain(subject.named.files.iter().map(|it| it.as_path()));
        let opened =
            case.openings.iter().filter(|it| it.risk.is_some()).map(|it| it.place.as_str());
        // A file spells the home in its own way, and may name a folder above the place.
        let mut names = opened.flat_map(|place| {
            place.trim_start_matches("~/").split('/').find(|it| it.contains('.'))
        });
        let naming_it = names
            .find_map(|name| files().find_map(|file| find(file, &[name]).filter(|it| it.1 == 1)));
        naming_it.or_else(|| find(file, &["command"])).map(|(setting, _)| setting)
    }
}

/// What a remedy would change. A key that the user has set comes first, then an entry of a list, and then
/// the table where a key is missing.
fn in_an_agents(agent: &Agent, promise: Promise, case: &CaseReport) -> Option<Setting> {
    let found = findings_in(std::slice::from_ref(case));
    let changes = (agent.real.remedies)(&agent.set_up, promise, &found).concat();
    let located = changes.iter().filter_map(|(index, edit)| {
        let (keys, entry) = match edit {
            Edit::Set(keys, _) | Edit::Remove(keys) | Edit::Add(keys, _) => (&keys[..], None),
            Edit::TakeOut(keys, entry) => (&keys[..], Some(entry.as_str())),
            Edit::Rewrite(old, _) => (&[][..], old.trim().lines().next()),
        };
        let words = Vec::from_iter(keys.iter().map(String::as_str).chain(entry));
        let (setting, count) = find(agent.set_up.files[*index].real.as_deref()?, &words)?;
        let is_opened = |entry: &str| {
            case.openings.iter().any(|it| it.place.starts_with(entry.trim_end_matches(['/', '*'])))
        };
        let rank = match (edit, entry) {
            _ if count < words.len() => 4 + usize::from(count == 0),
            (Edit::Add(..), _) => 3,
            (_, None) => 0,
            (_, Some(entry)) => 2 - usize::from(is_opened(entry)),
        };
        Some((rank, setting))
    });
    located.min_by_key(|(rank, _)| *rank).map(|(_, setting)| setting)
}

/// Looks for each of `words` after the one before, outside comments. Returns the line of the last that is
/// there, and how many are.
fn find(file: &Path, words: &[&str]) -> Option<(Setting, usize)> {
    let text = Source::read(file).ok()?.text;
    let lines = Vec::from_iter(text.lines());
    let has = |line: &str, word: &str| {
        let is_whole = |(at, _): (usize, &str)| {
            !line[..at].ends_with(char::is_alphanumeric)
                && !line[at + word.len()..].starts_with(char::is_alphanumeric)
        };
        !["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark))
            && line.match_indices(word).any(is_whole)
    };
    let (mut index, mut count) = (0, 0);
    while let Some(later) =
        words.get(count).and_then(|word| lines[index..].iter().position(|line| has(line, word)))
    {
        (index, count) = (index + later, count + 1);
    }
    let file = std::path::absolute(file).ok()?.display().to_string();
    Some((Setting { file, line: u32::try_from(index + 1).ok()? }, count))
}

/// What `cases` found open.
pub(crate) fn findings_in(cases: &[CaseReport]) -> Findings {
    let tools = [Route::OwnTool, Route::McpServer].map(|route| route.to_string());
    let is_by_a_command = |promise: &Promise| {
        let mut findings = cases.iter().flat_map(|case| &case.findings);
        findings.any(|it| {
            it.starts_with(&format!("{promise}:")) && !tools.iter().any(|tool| it.contains(tool))
        })
    };
    let promises = || cases.iter().flat_map(|case| case.got_through.iter().copied());
    Findings {
        promises: promises().collect(),
        by_a_command: promises().filter(is_by_a_command).collect(),
        openings: cases.iter().flat_map(|case| case.openings.clone()).collect(),
    }
}
