//! The flags that ask for report files, and the writing of them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use same_file::is_same_file;

use super::{Report, diff::Diff, html, junit, markdown, sarif};

/// The report files to write, each in its own format.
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

/// Turns a report into the content of one file.
type Format = fn(&Report) -> Result<String>;

impl Outputs {
    /// Empties each file before a run, so that one which cannot finish leaves no earlier report
    /// behind to be taken for its own.
    ///
    /// It keeps the content of a JSON report that is also one of the
    /// `inputs`, since that has yet to be read. No other format may take an input's place.
    pub fn prepare(&self, inputs: &[PathBuf]) -> Result<()> {
        self.ensure_apart_from(&[])?;
        for (path, _) in self.requested() {
            let is_input = inputs.iter().any(|input| is_same_file(path, input).unwrap_or(false));
            let is_json = self.json.as_ref() == Some(path);
            ensure!(is_json || !is_input, "{} is an input, and would be lost", path.display());
            reserve(path, !is_input)?;
        }
        Ok(())
    }

    /// Fails if two of the reports and the `others` would be one file, under whichever names.
    pub fn ensure_apart_from(&self, others: &[&Path]) -> Result<()> {
        let mut reports: Vec<&Path> = Vec::new();
        for path in self.paths() {
            reserve(path, false)?;
            reports.push(path);
        }
        // Two reports may well go to a terminal, or to `/dev/null`.
        let files: Vec<_> = reports.iter().chain(others).filter(|path| path.is_file()).collect();
        for (at, path) in files.iter().enumerate() {
            let is_taken = |other: &&&Path| is_same_file(path, other).unwrap_or(false);
            ensure!(
                !files[..at].iter().any(is_taken),
                "{} is named twice; each report needs a file of its own",
                path.display()
            );
        }
        Ok(())
    }

    /// Writes `report` in each format that was asked for.
    pub fn write(&self, report: &Report) -> Result<()> {
        for (path, format) in self.requested() {
            fs::write(path, format(report)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// The same for what has changed between two reports.
    pub(crate) fn write_diff(&self, diff: &Diff) -> Result<()> {
        let formats: [(_, &dyn Fn() -> Result<String>); 5] = [
            (&self.json, &|| diff.json()),
            (&self.junit, &|| diff.junit()),
            (&self.sarif, &|| sarif::render(&diff.what_got_worse())),
            (&self.markdown, &|| Ok(diff.markdown())),
            (&self.html, &|| Ok(html::render_diff(diff))),
        ];
        for (path, format) in formats {
            let Some(path) = path else { continue };
            fs::write(path, format()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.requested().map(|(path, _)| path.as_path())
    }

    /// Each file that was asked for, with its format.
    fn requested(&self) -> impl Iterator<Item = (&PathBuf, Format)> {
        let formats: [(_, Format); 5] = [
            (&self.json, |report| Ok(serde_json::to_string_pretty(report)? + "\n")),
            (&self.junit, junit::render),
            (&self.sarif, sarif::render),
            (&self.markdown, |report| Ok(markdown::render(report))),
            (&self.html, |report| Ok(html::render(report))),
        ];
        formats.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format)))
    }
}

/// Creates a file and its directories, and empties the file if `truncate` is set. Done before a
/// run, this finds an unwritable path while no work is lost by it.
pub fn reserve(path: &Path, truncate: bool) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).with_context(cannot_write)?;
    }
    let opened = fs::File::options().write(true).create(true).truncate(truncate).open(path);
    opened.with_context(cannot_write)?;
    Ok(())
}
