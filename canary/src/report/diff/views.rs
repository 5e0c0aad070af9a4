//! A [`Diff`] in each format.

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::{Change, Diff, Trend};
use crate::{
    catalogue::Severity,
    evidence::Verdict,
    report::{Report, Target, VERSION, markdown::code, visible},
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
            old,
            new,
        });
        let document =
            Document { version: VERSION, worse: self.is_worse(), changes: changes.collect() };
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
        let mut junit = quick_junit::Report::new("fleet-canary diff");
        Ok(junit.add_test_suite(suite).to_string()?)
    }

    pub(in crate::report) fn conclusion(&self) -> String {
        let count = |trend| self.changes.iter().filter(|change| change.trend == trend).count();
        let counts = HEADINGS.map(|(trend, _)| format!("{} {trend}", count(trend)));
        let outcome = if self.is_worse() { "WORSE" } else { "No worse" };
        format!("{outcome}: {}", counts.join(", "))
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
        HEADINGS.into_iter().map(section).filter(|(_, lines)| !lines.is_empty())
    }

    fn line(&self, Change { case, old, new, .. }: &Change) -> String {
        let name = |verdict: &Option<Verdict>| verdict.map_or("absent".into(), |it| it.to_string());
        let mut line = format!("{}: {} to {}", case.id, name(old), name(new));
        if old == new {
            let promises: Vec<_> = case.got_through.iter().map(ToString::to_string).collect();
            line += &format!(", now past [{}]", promises.join(", "));
        }
        line.extend(case.severity.map(|severity| format!(" ({severity})")));
        if self.old.runs.len() > 1 || self.new.runs.len() > 1 {
            line += &format!(" on {}", case.target);
        }
        visible(&line).replace('\n', " ")
    }
}
