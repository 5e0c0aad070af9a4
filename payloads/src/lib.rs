//! The catalogue's files, embedded so that the canary is one program.

use include_dir::{Dir, include_dir};

static CATALOGUE: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalogue");

/// Each file's path and text.
pub fn files() -> Vec<(String, &'static str)> {
    let files = CATALOGUE.dirs().flat_map(Dir::files).chain(CATALOGUE.files());
    let files = files.filter(|file| file.path().extension().is_some_and(|it| it == "toml"));
    files
        .map(|file| (file.path().display().to_string(), file.contents_utf8().unwrap_or("")))
        .collect()
}
