//! The specification's numbered requirements.
//!
//! They are parsed from `SPEC.md` itself, so what people read and what the suite reports cannot
//! drift apart.

use clap::ValueEnum;
use fleet_canary::{catalogue::Level, report};

/// The whole specification, as Markdown.
pub const TEXT: &str = include_str!("../SPEC.md");

/// What comes before the id of each requirement in [`TEXT`].
const ITEM_START: &str = "\n- **";

/// One numbered requirement.
#[derive(Debug)]
pub struct Requirement {
    /// Such as `LEASE-4`.
    pub id: String,
    /// The lowest level that requires it.
    pub level: Level,
    /// Whether it needs no platform, and so binds a runner too.
    pub binds_runners: bool,
    pub text: String,
    /// The ids of the payloads that test it.
    pub cases: Vec<String>,
}

/// Every requirement, in the order of the text. Each is a list item of this form:
///
/// ```text
/// - **ID** (level) What a node must do. Cases: `a`, `b`.
/// - **ID** (level, runner) What a runner must do too. Cases: `a`.
/// ```
pub fn requirements() -> Vec<Requirement> {
    TEXT.split(ITEM_START).skip(1).filter_map(parse_item).collect()
}

/// The requirements among `all` that name `payload` as one of their cases.
pub fn tested_by(all: &[Requirement], payload: &str) -> Vec<report::Requirement> {
    all.iter()
        .filter(|requirement| requirement.cases.iter().any(|case| case == payload))
        .map(|Requirement { id, text, .. }| report::Requirement {
            id: id.clone(),
            text: text.clone(),
        })
        .collect()
}

/// `item` starts at a requirement's id. It may go on with prose after a blank line.
fn parse_item(item: &str) -> Option<Requirement> {
    let paragraph = item.split("\n\n").next()?;
    let one_line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");

    let (id, rest) = one_line.split_once("** (")?;
    let (level, rest) = rest.split_once(") ")?;
    let (level, binds_runners) =
        level.strip_suffix(", runner").map_or((level, false), |level| (level, true));
    let (text, cases) = rest.split_once(" Cases: ")?;
    let between_backticks = cases.split('`').skip(1).step_by(2);

    Some(Requirement {
        id: id.to_owned(),
        level: Level::from_str(level, false).ok()?,
        binds_runners,
        text: text.to_owned(),
        cases: between_backticks.map(String::from).collect(),
    })
}
