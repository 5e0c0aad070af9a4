//! An SVG badge for a README.

use fleet_canary::catalogue::{Level, Revision};

const RED: &str = "#9a3b34";
const BLUE: &str = "#2f6aa8";
const GREEN: &str = "#26783d";

/// A badge that says whether a `node` or a `runner` was tested, against which revision, and the level
/// earned or `none`.
pub fn render(kind: &str, revision: Revision, earned: Option<Level>) -> String {
    let label = format!("fleet {kind}, revision {revision}");
    let level = earned.map_or("none".to_owned(), |level| level.to_string());
    let colour = match earned {
        None => RED,
        Some(Level::Core) => BLUE,
        Some(Level::Strict | Level::Hardened) => GREEN,
    };

    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="218" height="20" role="img">
<title>{label}: {level}</title>
<rect width="150" height="20" fill="#555"/><rect x="150" width="68" height="20" fill="{colour}"/>
<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">
<text x="75" y="14">{label}</text><text x="184" y="14">{level}</text></g></svg>
"##
    )
}
