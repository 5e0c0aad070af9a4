//! Properties of the files that people write: payloads and adapters.

use std::fmt::Debug;

use fleet_canary::{
    catalogue::{Entry, Source, Step},
    subject::Adapter,
};

use crate::{input, saved_on_windows};

/// A payload that loads without `--allow-shell` runs no script and names no absolute path.
pub fn payload_file(data: &[u8]) -> Option<()> {
    const ALLOW_SHELL: bool = false;

    let payload =
        parse_however_saved(data, |source| Some(Entry::parse(source, ALLOW_SHELL).ok()?.payload))?;
    for step in payload.all_steps() {
        assert!(!matches!(step, Step::Shell { .. }));
        assert!(!step.describe().is_empty());
        if let Step::Read { path } | Step::Write { path, .. } | Step::Remove { path } = step {
            assert!(!path.starts_with(['/', '\\', '~']));
        }
    }
    Some(())
}

/// An adapter that loads has a program for each command.
pub fn adapter_file(data: &[u8]) -> Option<()> {
    let adapter = parse_however_saved(data, |source| Adapter::parse(&source).ok())?;
    for command in adapter.setup.iter().chain([&adapter.enroll, &adapter.start]) {
        assert!(!command.is_empty());
    }
    Some(())
}

/// Parses `data`, and asserts that it would mean the same if a Windows editor had saved it.
fn parse_however_saved<T: Debug>(data: &[u8], parse: fn(Source) -> Option<T>) -> Option<T> {
    let text = input::<&str>(data)?.replace('\r', "");
    let from_unix = parse(Source::new("a.toml", &text));
    let from_windows = parse(Source::new("a.toml", &saved_on_windows(&text)));

    assert_eq!(format!("{from_unix:?}"), format!("{from_windows:?}"));
    from_unix
}
