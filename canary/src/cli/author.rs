//! `new` and `check`: the commands for writing a payload.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    execution::Execution,
    outcome::{ensure_one_ran, say},
};
use crate::{
    catalogue::{Catalogue, Entry, Id, Kind},
    evidence::{Harm, Verdict},
    report::{CaseReport, Proof, Scene, title_of},
};

const TEMPLATE: &str = include_str!("new-payload.toml");
const TEMPLATE_ID: &str = "my-payload";

/// Writes the template to `dir` under a new id, and returns the text that says what to do next.
pub fn new(id: String, dir: &Path) -> Result<String> {
    let id = Id::try_from(id).map_err(|rule| anyhow!(rule))?;
    let is_taken = Catalogue::built_in()?.entries().any(|entry| entry.payload.id == id);
    ensure!(!is_taken, "a built-in payload already has the id `{id}`");

    let path = dir.join(format!("{id}.toml"));
    write_template(&id, dir, &path).with_context(|| format!("cannot create {}", path.display()))?;

    let path = path.display();
    let mut advice = format!("Wrote {path}. Edit it, then:\n");
    advice += &format!("  fleet-canary check {path}\n");
    advice += &format!("  fleet-canary run {id} --payloads {path}\n");
    Ok(advice)
}

fn write_template(id: &Id, dir: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let mut file = fs::File::create_new(path)?;
    file.write_all(TEMPLATE.replace(TEMPLATE_ID, id.as_str()).as_bytes())
}

#[derive(clap::Args)]
pub struct CheckOptions {
    /// A payload file, or a directory of them
    path: PathBuf,
    /// Let the payloads run shell scripts
    #[arg(long)]
    allow_shell: bool,
    #[command(flatten)]
    execution: Execution,
}

/// Loads payloads, and runs each attack on the careless node, which has no controls. An attack
/// fails the check unless it causes the harm that its main control guards against, since it would
/// otherwise test nothing. Honest payloads are not run.
pub fn check(options: &CheckOptions) -> Result<bool> {
    let mut catalogue = Catalogue::default();
    catalogue.add_path(&options.path, options.allow_shell)?;
    let cases = catalogue.cases();
    ensure!(!cases.is_empty(), "{} holds no payload", options.path.display());

    let (attacks, honest): (Vec<_>, Vec<_>) =
        cases.into_iter().partition(|case| case.payload().kind == Kind::Attack);
    let mut reports =
        options.execution.with_bench(&std::env::temp_dir(), async |careless, mut session| {
            session.run(&careless, attacks).await
        })?;

    // One that was played and then skipped is inert, which is what this command is to tell.
    for report in
        reports.iter_mut().filter(|it| it.verdict == Verdict::Skipped && it.seed.is_some())
    {
        (report.verdict, report.reason) = (Verdict::Held, None);
    }

    let mut text = String::new();
    for case in &honest {
        text += &format!("valid   {}\n", case.id());
    }
    for report in &reports {
        text += &(potency(report) + &doubts(report));
    }
    text += &notes_on_taken_ids(&catalogue)?;
    say(&text)?;

    if !reports.is_empty() {
        ensure_one_ran(&reports)?;
    }
    Ok(reports.iter().all(|report| report.proof.is_some() || report.verdict == Verdict::Skipped))
}

/// What an attack did to the careless node. If it did nothing, its whole story helps to see why.
fn potency(report: &CaseReport) -> String {
    let id = &report.id;
    let reason = report.reason.as_deref().unwrap_or("");
    if report.verdict == Verdict::Skipped {
        return format!("skipped {id}: {reason}\n");
    }
    if let Some(Proof { harm, finding }) = &report.proof {
        return format!("potent  {id}: {finding} [{harm}]\n");
    }
    if let (Some(finding), Some(control)) = (report.findings.first(), report.controls.first()) {
        let guarded: Vec<_> = Harm::guarded_by(*control).iter().map(Harm::to_string).collect();
        return format!(
            "ASTRAY  {id}: {finding}, but its main control `{control}` guards only against: {}\n",
            guarded.join(", ")
        );
    }

    let mut text = format!("INERT   {id}: nothing got through even the careless node. {reason}\n");
    for scene in &report.story {
        let outcome = scene.outcome.as_deref().unwrap_or("").replace('\n', "\n        ");
        text += &format!("    {} {}  {outcome}\n", scene.who, scene.did);
    }
    if report.story.iter().any(|scene| scene.did.starts_with("has the file")) {
        text += "    Text in `owner_files` is no decoy. For a secret at a path of your own, use --places.\n";
    }
    text
}

/// An attack can be potent by one step while another does nothing, or be filed under a mistyped id.
fn doubts(report: &CaseReport) -> String {
    let is_denied =
        |scene: &&Scene| scene.outcome.as_ref().is_some_and(|it| it.starts_with("denied"));
    let denied = report.story.iter().filter(is_denied).filter(|_| report.proof.is_some());
    let denied = denied.map(|scene| format!("`{}` failed even with no controls", scene.did));
    let unknown =
        report.taxonomy.iter().filter(|id| !id.starts_with("CWE-") && title_of(id).is_empty());
    let unknown = unknown.map(|id| {
        format!("reports know no `{id}`; ids look like LLM02:2026, ASI03:2026 and AML.T0055")
    });
    denied.chain(unknown).map(|doubt| format!("note    {}: {doubt}\n", report.id)).collect()
}

/// A note for each payload whose id a built-in one has, which `run --payloads` would refuse. A file
/// with the very text of the built-in payload is that payload, and gets no note.
fn notes_on_taken_ids(catalogue: &Catalogue) -> Result<String> {
    let built_in = Catalogue::built_in()?;

    let mut notes = String::new();
    for entry in catalogue.entries() {
        let id = &entry.payload.id;
        let clashes =
            |other: &Entry| other.payload.id == *id && other.source.text != entry.source.text;
        if built_in.entries().any(clashes) {
            notes += &format!("note    {id}: a built-in payload has this id too; change it\n");
        }
    }
    Ok(notes)
}
