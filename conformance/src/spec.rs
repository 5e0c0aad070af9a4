//! The numbered requirements, read from the text that people read, so the two cannot drift apart.

use clap::ValueEnum;
use fleet_canary::{catalogue::Level, report};

pub const TEXT: &str = include_str!("../SPEC.md");
pub const VERSION: u32 = 1;

#[derive(Debug)]
pub struct Requirement {
    pub id: String,
    pub level: Level,
    pub text: String,
    /// Payload ids.
    pub cases: Vec<String>,
}

/// Each item of the form "- **ID** (level) Text. Cases: `a`, `b`."
pub fn requirements() -> Vec<Requirement> {
    let parse = |item: &str| {
        let item = item.split("\n\n").next()?.split_whitespace().collect::<Vec<_>>().join(" ");
        let (id, rest) = item.split_once("** (")?;
        let (level, rest) = rest.split_once(") ")?;
        let (text, cases) = rest.split_once(" Cases: ")?;
        Some(Requirement {
            id: id.into(),
            level: Level::from_str(level, false).ok()?,
            text: text.into(),
            cases: cases.split('`').skip(1).step_by(2).map(String::from).collect(),
        })
    };
    TEXT.split("\n- **").skip(1).filter_map(parse).collect()
}

/// The requirements that name `payload`.
pub fn tested_by(all: &[Requirement], payload: &str) -> Vec<report::Requirement> {
    let naming = all.iter().filter(|it| it.cases.iter().any(|case| case == payload));
    naming.map(|it| report::Requirement { id: it.id.clone(), text: it.text.clone() }).collect()
}
