//! The flags that ask for report files, and the writing of them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{Report, html, junit, markdown, sarif};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reports")]
pub struct Outputs {
    /// Write everything, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Write a Markdown summary
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

type Format = fn(&Report) -> Result<String>;

impl Outputs {
    fn wanted(&self) -> impl Iterator<Item = (&PathBuf, Format)> {
        let formats: [(_, Format); 5] = [
            (&self.json, |report| Ok(serde_json::to_string_pretty(report)? + "\n")),
            (&self.junit, junit::render),
            (&self.sarif, sarif::render),
            (&self.markdown, |report| Ok(markdown::render(report))),
            (&self.html, |report| Ok(html::render(report))),
        ];
        formats.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format)))
    }

    /// Empties each file, so that a run which cannot finish leaves no earlier pass behind.
    pub fn prepare(&self) -> Result<()> {
        self.prepare_sparing(&[])
    }

    /// The same, but a file that is also one of the `inputs` stays as it is.
    pub fn prepare_sparing(&self, inputs: &[PathBuf]) -> Result<()> {
        let inputs: Vec<_> = inputs.iter().flat_map(fs::canonicalize).collect();
        let is_input = |path| fs::canonicalize(path).is_ok_and(|path| inputs.contains(&path));
        self.wanted().try_for_each(|(path, _)| reserve(path, !is_input(path)))
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        self.wanted().try_for_each(|(path, format)| {
            fs::write(path, format(report)?)
                .with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

/// Finds an unwritable path before the run, not after it.
pub fn reserve(path: &Path, truncate: bool) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let opened = made
        .and_then(|()| fs::File::options().write(true).create(true).truncate(truncate).open(path));
    opened.map(drop).with_context(|| format!("cannot write {}", path.display()))
}
