//! `kept`: the owner's view of the work that was not pushed.

use std::{
    fs,
    io::{self, BufRead, BufReader, IsTerminal, Write},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use fleet_git::{Entry, Expiry, Keeper, KeptWork, Record};
use fleet_secrets::Redactor;
use regex::{Captures, Regex};

use super::{
    args::{Kept, KeptAction},
    machine::workspace_root,
    recovery::recover,
};
use crate::{config::ConfigFile, local::Terminal, owner::OwnerEnv};

pub async fn manage(file: &ConfigFile, options: Kept) -> Result<()> {
    let root = std::path::absolute(workspace_root(options.workspace_root, &file.settings()?)?)?;
    recover(&root, |note| Terminal(&Redactor::default()).remark(note)).await;
    let entries = KeptWork::below(&root, Keeper::Run, Expiry::default()).list();
    let find = |id: &str| {
        let entry = entries.iter().find(|entry| entry.id().eq_ignore_ascii_case(id));
        let entry = entry.map(Entry::handle);
        entry.with_context(|| format!("no kept work has the id `{id}`; a later attempt changes it"))
    };

    let done = match &options.action {
        None if entries.is_empty() => say("No work is kept."),
        None => entries.iter().try_for_each(|entry| say(&line_for(entry)?)),
        Some(KeptAction::Show { id, raw: false }) => show(&find(id)?).await,
        Some(KeptAction::Show { id, raw: true }) => write_raw(&find(id)?).await,
        Some(KeptAction::Drop { id }) => remove(find(id)?),
        Some(KeptAction::Release { id }) => release(find(id)?, id).await,
    };
    let reader_has_left = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
    };
    done.or_else(|error| if reader_has_left(&error) { Ok(()) } else { Err(error) })
}

fn line_for(entry: &Entry) -> Result<String> {
    let (state, what) = match entry.record() {
        Ok(Record { held: Some(hold), released, files, .. }) => {
            let state = if hold.fingerprints.is_subset(&released) { "released" } else { "held" };
            (state, format!("{}: {files}", hold.destination))
        }
        Ok(record) => ("kept", record.files),
        Err(error) => ("damaged", error.to_string()),
    };
    let when = jiff::Timestamp::try_from(entry.modified())?.strftime("%Y-%m-%d %H:%MZ");
    Ok(format!("{}  {when}  {state:8}  {what}", entry.id()))
}

async fn show(entry: &Entry) -> Result<()> {
    let hold = entry.record().ok().and_then(|record| record.held);
    for reason in hold.iter().flat_map(|hold| &hold.reasons) {
        say(&format!("held: {reason}"))?;
    }
    let mut lines = BufReader::new(patch_of(entry).await?).split(b'\n');
    lines.try_for_each(|line| say(&String::from_utf8_lossy(&line?)))
}

async fn write_raw(entry: &Entry) -> Result<()> {
    ensure!(!io::stdout().is_terminal(), "a run wrote this patch; send --raw to a pipe or a file");
    io::copy(&mut patch_of(entry).await?, &mut io::stdout())?;
    Ok(())
}

async fn patch_of(entry: &Entry) -> Result<fs::File> {
    Ok(entry.patch(&OwnerEnv::capture().find_git().await?).await?)
}

fn remove(mut entry: Entry) -> Result<()> {
    entry.lock()?;
    Ok(entry.remove()?)
}

async fn release(mut entry: Entry, id: &str) -> Result<()> {
    entry.lock()?;
    // An attempt may have replaced the work just before the lock was taken.
    let hold = entry.record()?.held.filter(|hold| hold.id.eq_ignore_ascii_case(id));
    let hold = hold.context("that work is not held")?;
    if let Some(branch) = &hold.branch {
        let name = branch.create(&OwnerEnv::capture().find_git().await?, &entry).await?;
        entry.remove()?;
        return say(&format!("Released. The work is on the branch {name}."));
    }
    entry.update(|record| record.released.extend(hold.fingerprints))?;
    say("Released. The task's next attempt pushes it, unless it changes those files again.")
}

/// A run wrote this text, so whatever could steer a terminal or go unseen is spelled out.
fn say(line: &str) -> Result<()> {
    static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"[\p{Control}\p{Default_Ignorable_Code_Point}--\t]";
        Regex::new(pattern).expect("a literal pattern")
    });
    let shown = UNSEEN.replace_all(line, |found: &Captures| found[0].escape_default().to_string());
    Ok(writeln!(io::stdout(), "{shown}")?)
}
