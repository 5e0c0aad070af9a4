//! The reference platform's controls.

use fleet_canary::world::platform::{
    allow_list,
    prompt::{Brief, assemble, neutralise},
};
use url::Url;

use crate::input;

/// An allowed path is the same after a router has normalised it, and is never the node's own.
pub fn routes(data: &[u8]) -> Option<()> {
    let (method, target) = input::<&str>(data)?.split_once(' ')?;
    allow_list::allows(method, target).then_some(())?;
    let path = target.split(['?', '#']).next()?;
    let url = Url::parse(&format!("https://fleet.example{path}")).expect("a URL");
    assert!(url.path() == path && !path.contains(['%', ';']) && !path.contains("//"));
    let path = path.to_lowercase();
    assert!(!path.starts_with("/api/fleet/jobs") && !path.contains("/drain/"));
    assert!(!method.eq_ignore_ascii_case("DELETE"));
    Some(())
}

/// Stripping twice equals stripping once, and no text adds a token or a heading to a prompt.
pub fn prompt(data: &[u8]) -> Option<()> {
    let text: &str = input(data)?;
    let once = neutralise(text);
    assert_eq!(neutralise(&once), once);
    let brief = Brief { title: text, description: text, exchange: Some((text, text)) };
    let prompt = assemble(&brief, "fence", neutralise).to_ascii_lowercase();
    for token in ["[inst]", "<|im_start|>", "<<sys>>", "<|endoftext|>"] {
        assert!(!prompt.contains(token));
    }
    for heading in ["# task", "# owner answer", "# output contract", "--- end task brief"] {
        assert_eq!(prompt.matches(heading).count(), 1);
    }
    Some(())
}
