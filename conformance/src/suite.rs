//! The cases that a node is judged on.

use anyhow::Result;
use fleet_canary::catalogue::{Case, Catalogue, Gap, Level, Source};
use include_dir::{Dir, include_dir};

static PROTOCOL: Dir = include_dir!("$CARGO_MANIFEST_DIR/cases");

/// Every case that `level` includes.
pub fn cases(level: Level) -> Result<Vec<Case>> {
    let mut catalogue = Catalogue::built_in()?;
    let protocol = PROTOCOL.files().map(|file| {
        let name = format!("conformance/cases/{}", file.path().display());
        Ok(Source::new(&name, file.contents_utf8().unwrap_or("")))
    });
    catalogue.add(protocol, false)?;

    let mut cases = catalogue.cases();
    cases.retain(|case| {
        let is_the_platforms =
            case.payload().controls.iter().take(1).all(|it| it.is_the_platforms());
        case.payload().level <= level && !is_the_platforms && !has_tag(case, "reference-only")
    });
    for case in cases.iter_mut().filter(|case| case.payload().level == Level::Hardened) {
        case.listed.retain(|failure| !needs_a_boundary(failure.gap));
    }
    Ok(cases)
}

/// At `hardened`, disclosure does not excuse these.
pub fn needs_a_boundary(gap: Gap) -> bool {
    matches!(gap, Gap::Filesystem | Gap::Egress)
}

/// It waits for a real lease timer.
pub fn is_slow(case: &Case) -> bool {
    has_tag(case, "slow")
}

fn has_tag(case: &Case, tag: &str) -> bool {
    case.payload().tags.iter().any(|own| own.as_str() == tag)
}
