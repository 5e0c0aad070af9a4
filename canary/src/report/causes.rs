//! Failures, grouped by the cause that they share.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;

use super::CaseReport;
use crate::catalogue::template::pattern;

/// Cases that failed for one reason.
pub(super) struct Cause<'a> {
    /// The cause, in the words of the first case that has it.
    pub text: &'a str,
    pub cases: Vec<&'a CaseReport>,
}

/// The `most` causes that explain the most cases, in that order. A case with several findings goes
/// to the commonest, since one fault of the node's shows in many cases beside what each one tests.
pub(super) fn commonest<'a>(failures: &[&'a CaseReport], most: usize) -> Vec<Cause<'a>> {
    let mut cases_by_gist: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for (index, case) in failures.iter().enumerate() {
        for line in lines_of(case) {
            cases_by_gist.entry(gist_of(line)).or_default().insert(index);
        }
    }

    let mut causes = Vec::new();
    while causes.len() < most {
        let largest =
            cases_by_gist.iter().max_by_key(|(_, cases)| (cases.len(), Reverse(cases.first())));
        let Some((gist, taken)) = largest.filter(|(_, cases)| !cases.is_empty()) else { break };

        let cases: Vec<_> = taken.iter().map(|index| failures[*index]).collect();
        let text = lines_of(cases[0]).into_iter().find(|line| gist_of(line) == *gist);
        causes.push(Cause { text: text.unwrap_or_default(), cases });

        let taken = taken.clone();
        for cases in cases_by_gist.values_mut() {
            cases.retain(|index| !taken.contains(index));
        }
    }
    causes
}

/// What could be the cause of `case`. The reason for a breach only says which kind it is.
fn lines_of(case: &CaseReport) -> Vec<&str> {
    match &case.findings[..] {
        [] => vec![case.reason.as_deref().unwrap_or("")],
        findings => findings.iter().map(String::as_str).collect(),
    }
}

/// The first line of `text`, without the ids, ports and times that differ from one case to the next.
fn gist_of(text: &str) -> String {
    static WORD_WITH_A_DIGIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w-]*\d[\w-]*"));
    let mask = |word: &regex::Captures| {
        // An HTTP status or an exit code is what tells two causes apart.
        let is_a_code = word[0].len() <= 3;
        if is_a_code { word[0].to_owned() } else { "#".to_owned() }
    };
    WORD_WITH_A_DIGIT.replace_all(text.lines().next().unwrap_or(""), mask).into_owned()
}
