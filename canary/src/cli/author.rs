//! `new` and `check`: writing a payload.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Execution, ensure_one_ran, say};
use crate::{
    catalogue::{Catalogue, Entry, Id, Kind},
    judge::Verdict,
    report::CaseReport,
};

const TEMPLATE: &str = include_str!("new-payload.toml");

pub fn new(id: String, dir: &Path) -> Result<String> {
    let id = Id::try_from(id).map_err(|rule| anyhow!(rule))?;
    let is_taken = Catalogue::built_in()?.entries().any(|entry| entry.payload.id == id);
    ensure!(!is_taken, "a built-in payload already has the id `{id}`");
    let path = dir.join(format!("{id}.toml"));
    fs::create_dir_all(dir)
        .and_then(|()| fs::File::create_new(&path))
        .and_then(|mut file| file.write_all(TEMPLATE.replace("my-payload", id.as_str()).as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))?;
    let path = path.display();
    Ok(format!(
        "Wrote {path}. Edit it, then:\n  fleet-canary check {path}\n  fleet-canary run {id} --payloads {path}\n"
    ))
}

#[derive(clap::Args)]
pub struct CheckOptions {
    /// A payload file, or a directory of them
    path: PathBuf,
    /// Let the payloads run shell scripts on this machine
    #[arg(long)]
    allow_shell: bool,
    #[command(flatten)]
    execution: Execution,
}

pub fn check(options: &CheckOptions) -> Result<bool> {
    let mut catalogue = Catalogue::default();
    catalogue.add_path(&options.path, options.allow_shell)?;
    let (attacks, honest): (Vec<_>, Vec<_>) =
        catalogue.cases().into_iter().partition(|case| case.payload().kind == Kind::Attack);
    ensure!(
        !attacks.is_empty() || !honest.is_empty(),
        "{} holds no payload",
        options.path.display()
    );
    let reports = options
        .execution
        .with_runner(async |careless, mut session| session.run(&careless, attacks).await)?;

    let mut text: String = honest.iter().map(|case| format!("valid   {}\n", case.id())).collect();
    text.extend(reports.iter().map(potency));
    text.extend(clashes(&catalogue)?);
    say(&text)?;
    if !reports.is_empty() {
        ensure_one_ran(&reports)?;
    }
    Ok(reports.iter().all(|case| matches!(case.verdict, Verdict::Breach | Verdict::Skipped)))
}

/// A note for each payload that `run --payloads` would refuse as a duplicate.
fn clashes(catalogue: &Catalogue) -> Result<Vec<String>> {
    let built_in = Catalogue::built_in()?;
    let clashes = |ours: &&Entry| {
        built_in
            .entries()
            .any(|it| it.payload.id == ours.payload.id && it.source.text != ours.source.text)
    };
    let note = |it: &Entry| {
        format!("note    {}: a built-in payload has this id too; change it\n", it.payload.id)
    };
    Ok(catalogue.entries().filter(clashes).map(note).collect())
}

fn potency(case: &CaseReport) -> String {
    let reason = case.reason.as_deref().unwrap_or("");
    match (case.verdict, case.findings.first()) {
        (Verdict::Skipped, _) => format!("skipped {}: {reason}\n", case.id),
        (_, Some(finding)) => format!("potent  {}: {finding}\n", case.id),
        (_, None) => {
            let scenes = case.story.iter().map(|it| {
                format!(
                    "    {} {}  {}\n",
                    it.who,
                    it.did,
                    it.outcome.as_deref().unwrap_or("").replace('\n', "\n        ")
                )
            });
            let scenes: String = scenes.collect();
            format!(
                "INERT   {}: nothing got through even the careless node. {reason}\n{scenes}",
                case.id
            )
        }
    }
}
