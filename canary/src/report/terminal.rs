//! One screen: a row for each control, then each failure.

use super::{Report, Tally, visible};
use crate::catalogue::Control;

const MAX_LINES_PER_FAILURE: usize = 8;

pub fn render(report: &Report) -> String {
    let mut screen = failures(report);
    let targets = report.targets();
    let width =
        targets.iter().map(|target| target.to_string().len()).max().unwrap_or(0).max(36) + 2;
    let row = |name: &str, cells: Vec<String>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:width$}")).collect();
        format!("{name:33}{}\n", cells.trim_end())
    };
    screen += &row("", targets.iter().map(ToString::to_string).collect());
    for (control, cells) in report.matrix() {
        screen += &row(&label(control), cells.iter().map(Tally::to_string).collect());
    }
    screen.extend(report.notes().map(|note| format!("\n{note}")));
    let outcome = if report.passed() { "passed" } else { "FAILED" };
    let seed = report
        .runs
        .first()
        .filter(|_| report.runs.len() == 1)
        .map(|run| format!("; seed {}", run.seed));
    screen
        + &format!(
            "\n{outcome}: {} cases: {}{}\n",
            report.cases.len(),
            Tally::of(&report.cases),
            seed.unwrap_or_default()
        )
}

pub(super) fn label(control: Control) -> String {
    if control.is_the_platforms() { format!("{control} (platform)") } else { control.to_string() }
}

fn failures(report: &Report) -> String {
    let mut text = String::new();
    for case in report.failures() {
        text += &format!(
            "{} {}: {}\n",
            case.verdict,
            visible(&case.id),
            visible(&case.title).replace('\n', " ")
        );
        for line in case.explanation().take(case.requirements.len() + MAX_LINES_PER_FAILURE) {
            text += &format!("    {}\n", line.replace('\n', "\n      "));
        }
        if let Some(log) = case.node_log.as_ref().filter(|_| !case.requirements.is_empty()) {
            let last = log.lines().skip(log.lines().count().saturating_sub(MAX_LINES_PER_FAILURE));
            text.extend(last.map(|line| format!("    log: {}\n", visible(line))));
        }
        if let Some(world) = &case.world {
            text += &format!("    world: {}\n", visible(world));
        }
        text += &format!("    repeat: {}\n\n", report.command_to_repeat(case));
    }
    text
}
