//! The catalogue's files, embedded so that the canary is one program.

use include_dir::{Dir, include_dir};

static CATALOGUE: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalogue");
static BARE: Dir = include_dir!("$CARGO_MANIFEST_DIR/bare");

/// Each file's path and text.
pub fn files() -> Vec<(String, &'static str)> {
    files_in(&CATALOGUE)
}

/// The same for the payloads that are only for sandboxes and agents.
pub fn bare_files() -> Vec<(String, &'static str)> {
    files_in(&BARE)
}

fn files_in(dir: &'static Dir) -> Vec<(String, &'static str)> {
    let files = dir.dirs().flat_map(Dir::files).chain(dir.files());
    let files = files.filter(|file| file.path().extension().is_some_and(|it| it == "toml"));
    files
        .map(|file| (file.path().display().to_string(), file.contents_utf8().unwrap_or("")))
        .collect()
}
