//! A Markdown summary for a CI job's page: what is open, a row for each control, then the first failures.

use super::{
    CaseReport, Report, Tally, Target, Word,
    frameworks::Framework,
    posture::{Attacks, Posture},
    promises::{PROMISE, PromiseTable},
    terminal::label,
    visible,
};

/// GitHub refuses a summary over 1 MiB, so only this many failures are shown.
const MAX_FAILURES: usize = 50;
/// The lines of explanation shown for each failure, besides its requirements.
const MAX_LINES_PER_FAILURE: usize = 6;

pub fn render(report: &Report) -> String {
    let mut page = String::from("## What gets through\n\n");
    page.extend(Posture::of(report).iter().map(posture));
    page += &format!("## CI status: {}\n\n", report.status());
    let tally = Tally::of(&report.cases);
    page += &format!(
        "fleet-canary {}. {} cases: {tally}.\n\n",
        report.conclusion(),
        report.cases.len()
    );
    page.extend(tally.counts().keys().map(|word| format!("- {word}: {}\n", word.meaning())));
    page += "\n";
    for note in report.notes() {
        page += &format!("{}\n\n", code(&note));
    }
    if let Some(table) = PromiseTable::of(report) {
        page += &promises(&table);
    }
    if report.has_a_node() {
        page += &matrix(report);
    }

    page.extend(Framework::all_in(report).iter().map(|it| framework(it, report)));

    for case in report.failures().take(MAX_FAILURES) {
        page += &failure(report, case);
    }
    let left_out = report.failures().skip(MAX_FAILURES).count();
    if left_out > 0 {
        page += &format!("\n{left_out} more failures are in the other reports.\n");
    }
    page
}

fn posture(posture: &Posture) -> String {
    let target = code(&posture.target.to_string());
    let mut text = String::from_iter(
        posture.warnings.iter().map(|it| format!("**Warning:** {}\n\n", code(it))),
    );
    text += &format!("On {target}, **{}**.\n\n", posture.headline);
    for opening in &posture.openings {
        let (sentence, severities) = (&opening.sentence, opening.severities.text());
        text +=
            &format!("- {sentence} ({severities})\n  - To close it: {}\n", code(&opening.remedy));
    }
    for caveat in &posture.caveats {
        text += &format!("- {caveat}\n");
    }
    if posture.skipped > 0 {
        text += &format!("- Skipped: {}.\n", posture.skipped);
    }
    for (reason, count) in &posture.skip_reasons {
        text += &format!("  - {count}, because {}\n", code(reason));
    }
    if let Some(advice) = posture.advice {
        let (diff, fence) = (visible(&advice.diff), "``".to_owned() + &fence_for(&advice.diff));
        text +=
            &format!("\n{}\n\n{fence}diff\n{}\n{fence}\n", code(&advice.claim()), diff.trim_end());
    }
    text + "\n"
}

fn promises(table: &PromiseTable) -> String {
    let mut text = format!("{PROMISE}\n\n") + &head("Promise", &table.targets);
    for promise in &table.rows {
        let cells = promise.cells.iter().map(|cell| cell.text.clone());
        let name = format!("{}: {}", promise.name(), promise.meaning());
        text += &row(&Vec::from_iter([name].into_iter().chain(cells)));
    }
    for remark in &table.remarks {
        text += &format!("\n{}\n", code(remark.trim()));
    }
    text + "\n"
}

fn framework(framework: &Framework, report: &Report) -> String {
    let mut table = head("Id", &report.targets());
    for one in &framework.rows {
        let name = format!("{} {}", code(&one.id).replace('|', "\\|"), one.title);
        table += &row(&Vec::from_iter(
            [name].into_iter().chain(one.cells.iter().map(Attacks::in_brief)),
        ));
    }
    format!("\n<details><summary>By {}</summary>\n\n{table}\n</details>\n", framework.name)
}

fn head(first: &str, targets: &[&Target]) -> String {
    let mut headings = vec![first.to_owned()];
    for target in targets {
        // A bar ends a table's cell even inside a code span.
        headings.push(code(&target.to_string()).replace('|', "\\|"));
    }
    row(&headings) + &row(&vec!["---".to_owned(); headings.len()])
}

fn matrix(report: &Report) -> String {
    let mut table = head("Control", &report.targets());
    for (control, tallies) in report.matrix() {
        let mut cells = vec![label(control)];
        cells.extend(tallies.iter().map(Tally::to_string));
        table += &row(&cells);
    }
    table
}

fn row(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn failure(report: &Report, case: &CaseReport) -> String {
    let mut section = format!("\n### {} {}\n\n", Word::of(case), code(&case.id));
    section += &format!("{}\n\n", code(&case.title));
    for line in case.explanation().take(case.requirements.len() + MAX_LINES_PER_FAILURE) {
        section += &format!("- {}\n", code(&line));
    }
    section += &format!("\nRepeat with {}\n", code(&report.command_to_repeat(case)));
    section
}

/// Puts `text` in a code span, the only place where it cannot become a link, a mention or HTML.
pub(super) fn code(text: &str) -> String {
    let fence = fence_for(text);
    format!("{fence} {} {fence}", visible(text).replace('\n', " "))
}

/// Longer than any run of backticks in `text`, so that the text cannot end its span or block.
fn fence_for(text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    "`".repeat(longest_run + 1)
}
