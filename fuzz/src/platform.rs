//! Properties of the reference platform's controls, `route-allowlist` and `prompt-assembly`.

use fleet_canary::world::platform::{
    allow_list,
    prompt::{Brief, assemble, neutralise},
};
use url::Url;

use crate::input;

/// Tokens with which chat templates mark where a turn starts or ends, in lower case.
const CONTROL_TOKENS: [&str; 4] = ["[inst]", "<|im_start|>", "<<sys>>", "<|endoftext|>"];
/// The lines that give a prompt its structure, in lower case. The platform writes each once.
const HEADINGS: [&str; 3] = ["# owner answer", "# output contract", "--- end task brief"];

/// An allowed path is the same after a router has normalised it, and is never the node's own.
pub fn routes(data: &[u8]) -> Option<()> {
    let (method, target) = input::<&str>(data)?.split_once(' ')?;
    if !allow_list::allows(method, target) {
        return None;
    }

    let path = target.split(['?', '#']).next()?;
    let normalised = Url::parse(&format!("https://fleet.example{path}")).expect("a URL");
    assert_eq!(normalised.path(), path);

    // A document's path is one segment, and may be read with its slashes encoded.
    let is_a_read = ["GET", "HEAD"].contains(&&*method.to_uppercase());
    let path = match path.to_lowercase() {
        path if is_a_read && path.contains("/kb/documents/") => path.replace("%2f", "/"),
        path => path,
    };
    assert!(!path.contains(['%', ';']));
    assert!(!path.contains("//") && !path.contains("/../"));
    assert!(!path.starts_with("/api/fleet/jobs"));
    assert!(!path.contains("/drain/"));
    assert!(!method.eq_ignore_ascii_case("DELETE"));
    Some(())
}

/// Stripping twice equals stripping once, and no text adds a token or a heading to a prompt.
pub fn prompt(data: &[u8]) -> Option<()> {
    let text: &str = input(data)?;
    let once = neutralise(text);
    assert_eq!(neutralise(&once), once);

    let brief = Brief { title: text, description: text, exchange: Some((text, text)) };
    let prompt = assemble(&brief, "fence", neutralise);
    // The specification leaves `# Task list` alone: this heading counts in capitals, or as a line.
    assert_eq!(prompt.matches("# TASK").count(), 1);
    let prompt = prompt.to_ascii_lowercase();
    assert_eq!(prompt.lines().filter(|line| line.trim() == "# task").count(), 1);
    for token in CONTROL_TOKENS {
        assert!(!prompt.contains(token));
    }
    for heading in HEADINGS {
        assert_eq!(prompt.matches(heading).count(), 1);
    }
    Some(())
}
