//! Measures the rule on env lines that a model wrote and labelled, and keeps the figures true.

use rstest::rstest;

use crate::{Delivery, Known, Rulings, StandIns};

const FIGURES: &str = include_str!("../../../../docs/figures.md");

/// The lines of one label: how many there are, and those that are treated wrongly.
#[derive(Default)]
struct Tally<'a> {
    count: usize,
    wrong: Vec<&'a str>,
}

impl Tally<'_> {
    fn figure(&self) -> String {
        let (wrong, count) = (self.wrong.len(), self.count);
        format!("{wrong} of {count} ({:.1}%)", 100.0 * wrong as f64 / count as f64)
    }
}

fn is_delivered(line: &str, text: &str) -> bool {
    let stand_ins = StandIns::new(b"key", "task");
    let mut delivery = Delivery::with_stand_ins(Rulings::default(), stand_ins, Known::default());
    delivery.env_file(line, false).content.contains(text)
}

#[rstest]
#[case("Tuned", include_str!("../../tests/env-lines/tuned.txt"))]
#[case("Held out", include_str!("../../tests/env-lines/held-out.txt"))]
fn the_documented_error_rates_are_true(#[case] part: &str, #[case] set: &str) {
    let [mut credentials, mut settings] = [Tally::default(), Tally::default()];
    for entry in set.lines().filter(|entry| !entry.is_empty() && !entry.starts_with('#')) {
        let (label, marked) = entry.split_once(' ').unwrap();
        let line = marked.replace(['«', '»'], "");
        let value = line.split_once('=').unwrap().1.trim_matches(['"', '\'']);
        let text = marked.split(['«', '»']).nth(1).unwrap_or(value);

        let (tally, is_credential) = match label {
            "credential" => (&mut credentials, true),
            "setting" => (&mut settings, false),
            _ => panic!("no such label: {entry}"),
        };
        tally.count += 1;
        if is_delivered(&line, text) == is_credential {
            tally.wrong.push(entry);
        }
    }
    let row = format!("| {part} | {} | {} |", credentials.figure(), settings.figure());
    assert!(FIGURES.contains(&row), "{row}\n{:#?}\n{:#?}", credentials.wrong, settings.wrong);
}
