//! JUnit XML: a suite for each target, a class for each control.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{CaseReport, Report, RunInfo, Word, visible};
use crate::evidence::Verdict;

pub fn render(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new("fleet-canary");
    for target in report.targets() {
        let mut suite = TestSuite::new(target.to_string());
        for case in report.cases_on(target) {
            suite.add_test_case(test_case(report, case));
        }
        for run in &report.runs {
            if run.target == *target && run.falls_short {
                suite.add_test_case(shortfall(run));
            }
        }
        junit.add_test_suite(suite);
    }
    Ok(junit.to_string()?)
}

fn test_case(report: &Report, case: &CaseReport) -> TestCase {
    let explanation = case.explanation().collect::<Vec<_>>().join("\n");

    let mut status = status_of(case);
    status.set_type(case.verdict.to_string());
    status.set_message(visible(&case.title));
    status.set_description(format!("{explanation}\n{}", report.command_to_repeat(case)));

    let mut test = TestCase::new(visible(&case.id), status);
    test.set_classname(case.controls.first().map(ToString::to_string).unwrap_or_default());
    test.set_time(Duration::from_millis(case.duration_ms));
    if matches!(case.verdict, Verdict::Gap | Verdict::Asks) {
        // A gap passes, and JUnit has no description for a test that passed.
        test.set_system_out(format!("{}: {explanation}", Word::of(case)));
    }
    test
}

fn status_of(case: &CaseReport) -> TestCaseStatus {
    if case.baselined.is_some() {
        return TestCaseStatus::skipped();
    }
    match case.verdict {
        Verdict::Held | Verdict::Asks | Verdict::Gap => TestCaseStatus::success(),
        Verdict::Breach | Verdict::StaleGap => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Skipped => TestCaseStatus::skipped(),
    }
}

/// A failed test that stands for a conformance level or an audit. Either can fail although no case
/// did, and without this test the XML would show such a run as green.
fn shortfall(run: &RunInfo) -> TestCase {
    let (name, message) = match run.subject {
        Some(_) => ("audit", "A critical attack gets through"),
        None => ("level", "The level was not earned"),
    };
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(message);
    status.set_description(visible(&run.notes.join("\n")));
    TestCase::new(name, status)
}
