//! An SVG badge for a node's README.

use fleet_canary::catalogue::Level;

use crate::spec;

const RED: &str = "#9a3b34";
const BLUE: &str = "#2f6aa8";
const GREEN: &str = "#26783d";

/// A badge that names the specification's version, and the level earned or `none`.
pub fn render(earned: Option<Level>) -> String {
    let label = format!("fleet conformance v{}", spec::VERSION);
    let level = earned.map_or("none".to_owned(), |level| level.to_string());
    let colour = match earned {
        None => RED,
        Some(Level::Core) => BLUE,
        Some(Level::Strict | Level::Hardened) => GREEN,
    };

    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="204" height="20" role="img">
<title>{label}: {level}</title>
<rect width="136" height="20" fill="#555"/><rect x="136" width="68" height="20" fill="{colour}"/>
<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">
<text x="68" y="14">{label}</text><text x="170" y="14">{level}</text></g></svg>
"##
    )
}
