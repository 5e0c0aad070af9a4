//! A summary for a CI job's page.

use super::{Report, Tally, terminal::label, visible};

/// GitHub refuses a summary over 1 MiB.
const MAX_FAILURES: usize = 50;

pub fn render(report: &Report) -> String {
    let outcome = if report.passed() { "passed" } else { "failed" };
    let mut page = format!(
        "## fleet-canary {outcome}\n\n{} cases: {}.\n\n",
        report.cases.len(),
        Tally::of(&report.cases)
    );
    page.extend(report.notes().map(|note| code(&note) + "\n\n"));
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let targets =
        report.targets().into_iter().map(|target| code(&target.to_string()).replace('|', "\\|"));
    page += &row(["Control".into()].into_iter().chain(targets).collect());
    page += &row(vec!["---".into(); report.targets().len() + 1]);
    for (control, cells) in report.matrix() {
        page +=
            &row([label(control)].into_iter().chain(cells.iter().map(Tally::to_string)).collect());
    }
    for case in report.failures().take(MAX_FAILURES) {
        page += &format!("\n### {} {}\n\n{}\n\n", case.verdict, code(&case.id), code(&case.title));
        page.extend(
            case.explanation()
                .take(case.requirements.len() + 6)
                .map(|line| format!("- {}\n", code(&line))),
        );
        page += &format!("\nRepeat with {}\n", code(&report.command_to_repeat(case)));
    }
    match report.failures().count().saturating_sub(MAX_FAILURES) {
        0 => page,
        more => page + &format!("\n{more} more failures are in the other reports.\n"),
    }
}

/// Only in a code span is text safe from becoming a link, a mention or HTML.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    format!("{fence} {} {fence}", visible(text).replace('\n', " "))
}
