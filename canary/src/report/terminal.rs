//! The summary for a terminal: what is open, each failure, a row for each control, and the outcome.

use strum::VariantArray;

use super::{
    CaseReport, Report, Setting, Tally, Target, Word,
    causes::{self, Cause},
    frameworks::{Framework, Row},
    posture::{Attacks, Posture},
    promises::{PROMISE, PromiseTable},
    visible,
};
use crate::catalogue::{Control, Promise};

/// The lines of explanation shown for each failure, besides its requirements.
const MAX_LINES_PER_FAILURE: usize = 8;
const MAX_LOG_LINES: usize = 8;

/// Failures that take no more lines than this, together with the matrix, are shown in full.
const SCREEN_LINES: usize = 40;
/// After more lines than this the headline may have scrolled away, so the end repeats it.
const SMALL_SCREEN_LINES: usize = 20;
const MAX_CAUSES: usize = 6;
const MAX_CAUSE_CHARACTERS: usize = 200;
const MAX_NAMED_CASES: usize = 3;

const SCREEN_COLUMNS: usize = 100;
const PROMISES_IN_A_LINE: usize = 2;
const MAX_FRAMEWORK_ROW_NAME: usize = 60;
const COLUMN_GAP: usize = 2;

/// The whole summary.
pub fn render(report: &Report) -> String {
    around(&(legend(report) + &in_full(report) + &frameworks(report)), report)
}

/// The same if it fits on a screen. Otherwise the failures are grouped by cause.
pub(crate) fn render_one_screen(report: &Report) -> String {
    let failures: Vec<_> = report.failures().collect();
    let full = in_full(report);
    if failures.len() <= 1 || full.lines().count() <= SCREEN_LINES {
        return around(&(legend(report) + &full), report);
    }

    let causes = causes::commonest(&failures, MAX_CAUSES);
    // A node's author reads each result beside its cause, and the screen has no room for more.
    let mut screen = if report.has_a_node() { String::new() } else { legend(report) };
    screen.extend(causes.iter().map(|cause| group(report, cause)));
    let left_out = failures.len() - causes.iter().map(|cause| cause.cases.len()).sum::<usize>();
    if left_out > 0 {
        screen += &format!("{} failed for other causes.\n", count_of_cases(left_out));
    }
    let rows = if report.has_a_node() { ", and a row for each control" } else { "" };
    around(&format!("{screen}-v shows every failure{rows}.\n"), report)
}

fn in_full(report: &Report) -> String {
    let failures: String = report.failures().map(|case| failure(report, case)).collect();
    if report.has_a_node() { failures + &matrix(report) } else { failures }
}

/// What is open, then the `details`, the promises, the notes and the outcome.
fn around(details: &str, report: &Report) -> String {
    let postures = Posture::of(report);
    let mut text: String = postures.iter().map(posture).collect();

    text += details;
    text.extend(PromiseTable::of(report).map(|table| promises(&table)));
    for note in report.notes() {
        text += &format!("\n{note}");
    }
    if report.notes().next().is_some() {
        text += "\n";
    }
    text += "\n";
    if text.lines().count() > SMALL_SCREEN_LINES {
        text.extend(postures.iter().map(headline));
    }
    text + &format!("CI status: {}.\n{}\n", report.status(), outcome(report))
}

fn headline(posture: &Posture) -> String {
    format!("On {}, {}.\n", posture.target, posture.headline)
}

fn posture(posture: &Posture) -> String {
    let mut text: String =
        posture.warnings.iter().map(|warning| format!("WARNING: {warning}\n")).collect();
    text += &headline(posture);
    for opening in &posture.openings {
        text += &format!("  {} ({})\n", opening.sentence, opening.severities.text());
        text += &format!("    To close it: {}\n", opening.remedy);
    }
    text.extend(posture.advice.map(|advice| advice.indented()));
    for caveat in &posture.caveats {
        text += &format!("  {caveat}\n");
    }
    for (reason, count) in &posture.skip_reasons {
        text += &format!("  Not tested, because {reason}: {}.\n", count_of_cases(*count));
    }
    text + "\n"
}

/// A cause, some of its cases, and how to see the first of them in full.
fn group(report: &Report, Cause { text, cases }: &Cause) -> String {
    let first_line = visible(text.lines().next().unwrap_or(""));
    let cause: String = first_line.chars().take(MAX_CAUSE_CHARACTERS).collect();
    let mut text = format!("{}: {cause}\n", Tally::of(cases.iter().copied()));

    let ids: Vec<_> = cases.iter().take(MAX_NAMED_CASES).map(|case| visible(&case.id)).collect();
    let more = if cases.len() > ids.len() { ", …" } else { "" };
    text += &format!("    {}{more}\n", ids.join(", "));
    text + &format!("    repeat: {}\n\n", report.command_to_repeat(cases[0]))
}

fn count_of_cases(count: usize) -> String {
    if count == 1 { "1 case".into() } else { format!("{count} cases") }
}

/// The name of a control's row, which says so if the control is the platform's and not the node's.
pub(super) fn label(control: Control) -> String {
    if control.is_the_platforms() { format!("{control} (platform)") } else { control.to_string() }
}

fn failure(report: &Report, case: &CaseReport) -> String {
    let title = visible(&case.title).replace('\n', " ");
    let mut text = format!("{} {}: {title}\n", Word::of(case), visible(&case.id));
    for line in case.explanation().take(case.requirements.len() + MAX_LINES_PER_FAILURE) {
        text += &format!("    {}\n", line.replace('\n', "\n      "));
    }

    // Only a conformance run has requirements, and its reader is debugging the node itself.
    let is_conformance_case = !case.requirements.is_empty();
    if is_conformance_case && let Some(log) = &case.node_log {
        let left_out = log.lines().count().saturating_sub(MAX_LOG_LINES);
        for line in log.lines().skip(left_out) {
            text += &format!("    log: {}\n", visible(line));
        }
    }

    if let Some(Setting { file, line }) = &case.setting {
        text += &format!("    setting: {}:{line}\n", visible(file));
    }
    if let Some(world) = &case.world {
        text += &format!("    world: {}\n", visible(world));
    }
    text += &format!("    repeat: {}\n\n", report.command_to_repeat(case));
    text
}

fn matrix(report: &Report) -> String {
    let row = |(control, tallies): (Control, Vec<Tally>)| {
        (label(control), tallies.iter().map(Tally::to_string).collect())
    };
    table(&report.targets(), &Vec::from_iter(report.matrix().into_iter().map(row)))
}

fn promises(promises: &PromiseTable) -> String {
    let rows = promises
        .rows
        .iter()
        .map(|row| (row.name(), row.cells.iter().map(|cell| cell.text.clone()).collect()));
    let mut text = format!("{PROMISE}\n");
    for some in Promise::VARIANTS.chunks(PROMISES_IN_A_LINE) {
        let deeds = Vec::from_iter(some.iter().map(|it| format!("{} ({it})", it.short_deed())));
        text += &format!("  {}\n", deeds.join(", "));
    }
    text + &table(&promises.targets, &Vec::from_iter(rows))
        + &format!("\n{}\n", promises.remarks.join("\n"))
}

fn frameworks(report: &Report) -> String {
    let one = |Framework { name, rows }| {
        let row = |Row { id, title, cells }| {
            let name = format!("{id} {title}").chars().take(MAX_FRAMEWORK_ROW_NAME).collect();
            (name, cells.iter().map(Attacks::in_brief).collect())
        };
        format!(
            "\n{name}\n{}",
            table(&report.targets(), &Vec::from_iter(rows.into_iter().map(row)))
        )
    };
    Framework::all_in(report).into_iter().map(one).collect()
}

/// A column for each target. Those that do not fit beside each other go into a further table below.
fn table(targets: &[&Target], rows: &[(String, Vec<String>)]) -> String {
    let head = (String::new(), Vec::from_iter(targets.iter().map(ToString::to_string)));
    let rows = Vec::from_iter([&head].into_iter().chain(rows));
    let width_of = |texts: &mut dyn Iterator<Item = &String>| {
        texts.map(|it| it.chars().count()).max().unwrap_or(0) + COLUMN_GAP
    };
    let first = width_of(&mut rows.iter().map(|(name, _)| name));
    let new_block = || Vec::from_iter(rows.iter().map(|(name, _)| format!("{name:first$}")));

    let (mut blocks, mut block, mut used) = (Vec::new(), new_block(), first);
    for column in 0..targets.len() {
        let width = width_of(&mut rows.iter().map(|(_, cells)| &cells[column]));
        if column > 0 && used + width > SCREEN_COLUMNS + COLUMN_GAP {
            blocks.push(std::mem::replace(&mut block, new_block()));
            used = first;
        }
        for (line, (_, cells)) in block.iter_mut().zip(&rows) {
            *line += &format!("{:width$}", cells[column]);
        }
        used += width;
    }
    blocks.push(block);
    let text_of = |block: &Vec<String>| {
        String::from_iter(block.iter().map(|line| format!("{}\n", line.trim_end())))
    };
    Vec::from_iter(blocks.iter().map(text_of)).join("\n")
}

/// What each word of the report's verdicts means.
fn legend(report: &Report) -> String {
    let tally = Tally::of(&report.cases);
    let lines =
        tally.counts().keys().map(|word| format!("\"{word}\" means that {}.\n", word.meaning()));
    String::from_iter(lines) + "\n"
}

fn outcome(report: &Report) -> String {
    let mut line = format!(
        "{}: {} cases: {}",
        report.conclusion(),
        report.cases.len(),
        Tally::of(&report.cases)
    );
    if let [only_run] = &report.runs[..] {
        line += &format!("; seed {}", only_run.seed);
    }
    line
}
