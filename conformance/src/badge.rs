//! An SVG badge for a node's README.

use fleet_canary::catalogue::Level;

pub fn render(earned: Option<Level>) -> String {
    let (level, colour) = match earned {
        None => ("none".into(), "#9a3b34"),
        Some(level @ Level::Core) => (level.to_string(), "#2f6aa8"),
        Some(level) => (level.to_string(), "#26783d"),
    };
    let label = format!("fleet conformance v{}", crate::spec::VERSION);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="204" height="20" role="img">
<title>{label}: {level}</title>
<rect width="136" height="20" fill="#555"/><rect x="136" width="68" height="20" fill="{colour}"/>
<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">
<text x="68" y="14">{label}</text><text x="170" y="14">{level}</text></g></svg>
"##
    )
}
