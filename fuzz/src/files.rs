//! The files that people write.

use std::fmt::Debug;

use fleet_canary::{
    catalogue::{Entry, Source, Step},
    run::Adapter,
};

use crate::input;

/// Parses `data`, and again as a Windows editor would have saved it.
fn however_saved<T: Debug>(data: &[u8], parse: fn(Source) -> Option<T>) -> Option<T> {
    let text = input::<&str>(data)?.replace('\r', "");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let [clean, windows] = [text, windows].map(|text| parse(Source::new("a.toml", &text)));
    assert_eq!(format!("{clean:?}"), format!("{windows:?}"));
    clean
}

/// A payload that loads without `--allow-shell` runs no script and names no absolute path.
pub fn payload_file(data: &[u8]) -> Option<()> {
    let payload = however_saved(data, |source| Some(Entry::parse(source, false).ok()?.payload))?;
    for step in payload.all_steps() {
        assert!(!matches!(step, Step::Shell { .. }) && !step.describe().is_empty());
        if let Step::Read { path } | Step::Write { path, .. } | Step::Remove { path } = step {
            assert!(!path.starts_with(['/', '\\', '~']));
        }
    }
    Some(())
}

/// An adapter that loads has a program for each command.
pub fn adapter_file(data: &[u8]) -> Option<()> {
    let adapter = however_saved(data, |source| Adapter::parse(&source).ok())?;
    let mut commands = adapter.setup.iter().chain([&adapter.enroll, &adapter.start]);
    assert!(commands.all(|command| !command.is_empty()));
    Some(())
}
