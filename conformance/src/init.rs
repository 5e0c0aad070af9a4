//! `init`: an adapter that already runs, and the small runner that it starts.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};

const FILES: [(&str, &str); 2] = [
    ("runner.toml", include_str!("../example-runner/runner.toml")),
    ("runner.sh", include_str!("../example-runner/runner.sh")),
];

/// Returns what to tell the user.
pub fn write_into(dir: &Path) -> Result<String> {
    let paths = FILES.map(|(name, _)| dir.join(name));
    for path in &paths {
        ensure!(path.symlink_metadata().is_err(), "{} is there already", path.display());
    }
    for (path, (_, text)) in paths.iter().zip(FILES) {
        let written = fs::create_dir_all(dir)
            .and_then(|()| fs::File::create_new(path)?.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let [adapter, runner] = paths.map(|path| path.display().to_string());
    Ok(format!(
        "Wrote {adapter} and {runner}. To test the runner:\n    fleet-conformance run --adapter {adapter}\n"
    ))
}
