//! A [`Diff`] in each format.

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::{Change, Diff, Trend};
use crate::{
    catalogue::Severity,
    evidence::Verdict,
    report::{CaseReport, Report, Target, VERSION, Word, markdown::code, visible},
};

/// GitHub refuses a summary over 1 MiB.
const MAX_MARKDOWN_LINES: usize = 200;
const HEADINGS: [(Trend, &str); 4] = [
    (Trend::Worse, "Got worse"),
    (Trend::Went, "Went, and no longer run"),
    (Trend::Better, "Got better"),
    (Trend::Came, "Came"),
];

impl Diff<'_> {
    pub fn text(&self) -> String {
        let mut text: String = self.sides().map(|side| side + "\n").collect();
        for (heading, lines) in self.sections() {
            text += &format!("\n{heading}: {}\n", lines.len());
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
        text + &format!("\n{}\n", self.conclusion())
    }

    pub(in crate::report) fn markdown(&self) -> String {
        let mut page = format!("## {}\n\n", self.conclusion());
        page.extend(self.sides().map(|side| format!("- {}\n", code(&side))));
        for (heading, lines) in self.sections() {
            page += &format!("\n### {heading}: {}\n\n", lines.len());
            let shown = lines.iter().take(MAX_MARKDOWN_LINES);
            page.extend(shown.map(|line| format!("- {}\n", code(line))));
        }
        page
    }

    pub(in crate::report) fn json(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Document<'a> {
            version: u32,
            worse: bool,
            changes: Vec<Entry<'a>>,
            #[serde(rename = "newlyAllowed", skip_serializing_if = "Vec::is_empty")]
            newly_allowed: Vec<String>,
        }
        #[derive(Serialize)]
        struct Entry<'a> {
            id: &'a str,
            #[serde(flatten)]
            target: &'a Target,
            change: Trend,
            severity: Option<Severity>,
            old: Option<Verdict>,
            new: Option<Verdict>,
        }
        let changes = self.changes.iter().map(|&Change { trend, case, old, new }| Entry {
            id: &case.id,
            target: &case.target,
            change: trend,
            severity: case.severity,
            old: old.map(|it| it.verdict),
            new: new.map(|it| it.verdict),
        });
        let document = Document {
            version: VERSION,
            worse: self.is_worse(),
            changes: changes.collect(),
            newly_allowed: self.newly_allowed(),
        };
        Ok(serde_json::to_string_pretty(&document)? + "\n")
    }

    pub(in crate::report) fn junit(&self) -> Result<String> {
        let mut suite = TestSuite::new("changes");
        for change in &self.changes {
            let mut status = match change.trend.is_bad() {
                true => TestCaseStatus::non_success(NonSuccessKind::Failure),
                false => TestCaseStatus::success(),
            };
            status.set_message(self.line(change));
            let mut test = TestCase::new(visible(&change.case.id), status);
            test.set_classname(change.case.target.to_string());
            suite.add_test_case(test);
        }
        for line in self.newly_allowed() {
            suite.add_test_case(TestCase::new(
                line,
                TestCaseStatus::non_success(NonSuccessKind::Failure),
            ));
        }
        let mut junit = quick_junit::Report::new("fleet-canary diff");
        Ok(junit.add_test_suite(suite).to_string()?)
    }

    pub(in crate::report) fn conclusion(&self) -> String {
        let mut counts =
            Vec::from(Trend::ALL.map(|trend| format!("{} {trend}", self.count(trend))));
        counts.extend(
            (!self.newly_allowed.is_empty())
                .then(|| format!("{} newly allowed", self.newly_allowed.len())),
        );
        format!("{}: {}", self.in_a_word(), counts.join(", "))
    }

    pub(in crate::report) fn in_a_word(&self) -> &'static str {
        if self.is_worse() { "WORSE" } else { "No worse" }
    }

    pub(in crate::report) fn newly_allowed(&self) -> Vec<String> {
        let lines = self
            .newly_allowed
            .iter()
            .map(|(target, deed)| self.on(target, format!("It can now {deed}")));
        lines.collect()
    }

    /// What each run was, and with what it was made.
    fn sides(&self) -> impl Iterator<Item = String> {
        let describe = |(label, report): (&str, &Report)| -> Vec<String> {
            let lines = report.runs.iter().map(|run| {
                let facts =
                    run.provenance.facts().into_iter().filter(|(name, _)| *name != "command");
                let facts: String = facts.map(|(name, fact)| format!("; {name} {fact}")).collect();
                format!("{label}: {}{facts}", run.target).replace('\n', " ")
            });
            lines.collect()
        };
        [("old", self.old), ("new", self.new)].into_iter().flat_map(describe)
    }

    fn sections(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let section = |(trend, heading)| {
            let changes = self.changes.iter().filter(|change| change.trend == trend);
            (heading, changes.map(|change| self.line(change)).collect::<Vec<_>>())
        };
        let allowed = [("Newly allowed", self.newly_allowed())];
        allowed.into_iter().chain(HEADINGS.map(section)).filter(|(_, lines)| !lines.is_empty())
    }

    fn line(&self, Change { case, old, new, .. }: &Change) -> String {
        let name = |case: &Option<&CaseReport>| {
            case.map_or("absent".into(), |it| Word::of(it).to_string())
        };
        let mut line = format!("{}: {} to {}", case.id, name(old), name(new));
        if old.zip(*new).is_some_and(|(old, new)| {
            old.verdict == new.verdict && old.got_through != new.got_through
        }) {
            let promises: Vec<_> = case.got_through.iter().map(ToString::to_string).collect();
            line += &format!(", now past [{}]", promises.join(", "));
        }
        line.extend(case.severity.map(|severity| format!(" ({severity})")));
        self.on(&case.target, line)
    }

    /// `line`, safe to show, and with its target if there are several.
    fn on(&self, target: &Target, mut line: String) -> String {
        if self.old.runs.len() > 1 || self.new.runs.len() > 1 {
            line += &format!(" on {target}");
        }
        visible(&line).replace('\n', " ")
    }
}
