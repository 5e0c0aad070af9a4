//! `kept`: the owner's view of the work that was not pushed.

use std::{
    fs,
    io::{self, BufRead, BufReader, IsTerminal, Write},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use fleet_git::{KeptWork, Ledger, Patch, listed};
use regex::{Captures, Regex};

use super::{
    args::{Kept, KeptAction},
    machine::workspace_root,
};
use crate::{config::ConfigFile, owner::OwnerEnv};

struct Item {
    id: String,
    patch: Patch,
    ledger: Ledger,
}

pub async fn manage(file: &ConfigFile, options: Kept) -> Result<()> {
    let kept = KeptWork::below(&workspace_root(options.workspace_root, &file.settings()?)?);
    let items = kept.newest_first().into_iter().map(Item::of).collect::<Result<Vec<_>>>()?;
    let find = |id: &str| {
        let item = items.iter().find(|item| item.id.eq_ignore_ascii_case(id));
        item.with_context(|| format!("no kept work has the id `{id}`; a later attempt changes it"))
    };

    let done = match &options.action {
        None if items.is_empty() => say("No work is kept."),
        None => items.iter().try_for_each(|item| say(&item.line()?)),
        Some(KeptAction::Show { id, raw: false }) => find(id)?.show(),
        Some(KeptAction::Show { id, raw: true }) => find(id)?.write_raw(),
        Some(KeptAction::Drop { id }) => Ok(find(id)?.patch.remove()?),
        Some(KeptAction::Release { id }) => find(id)?.release().await,
    };
    let reader_has_left = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
    };
    done.or_else(|error| if reader_has_left(&error) { Ok(()) } else { Err(error) })
}

impl Item {
    fn of(patch: Patch) -> Result<Self> {
        let ledger = Ledger::of(&patch.path)?;
        let id = match &ledger.held {
            Some(hold) => hold.id.clone(),
            None => patch.id(),
        };
        Ok(Self { id, patch, ledger })
    }

    fn line(&self) -> Result<String> {
        let (state, destination) = match &self.ledger.held {
            Some(hold) if hold.fingerprints.is_subset(&self.ledger.released) => {
                ("released", format!("{}: ", hold.destination))
            }
            Some(hold) => ("held", format!("{}: ", hold.destination)),
            None => ("kept", String::new()),
        };
        let mut paths = Vec::new();
        for line in self.lines()? {
            let line = line?;
            // The path follows twice, as `a/PATH b/PATH`.
            let both = line.strip_prefix("diff --git ");
            let first = both.and_then(|both| both.get(..both.len() / 2));
            paths.extend(first.map(|path| path.replacen("a/", "", 1)));
        }
        let when = jiff::Timestamp::try_from(self.patch.modified)?.strftime("%Y-%m-%d %H:%MZ");
        Ok(format!("{}  {when}  {state:8}  {destination}{}", self.id, listed(paths)))
    }

    fn show(&self) -> Result<()> {
        for reason in self.ledger.held.iter().flat_map(|hold| &hold.reasons) {
            say(&format!("held: {reason}"))?;
        }
        self.lines()?.try_for_each(|line| say(&line?))
    }

    fn write_raw(&self) -> Result<()> {
        ensure!(
            !io::stdout().is_terminal(),
            "a run wrote this patch; send --raw to a pipe or a file"
        );
        io::copy(&mut fs::File::open(&self.patch.path)?, &mut io::stdout())?;
        Ok(())
    }

    async fn release(&self) -> Result<()> {
        let hold = self.ledger.held.as_ref().context("that work is not held")?;
        if let Some(branch) = &hold.branch {
            branch.create(&OwnerEnv::capture().find_git().await?, &self.patch.path).await?;
            self.patch.remove()?;
            return say(&format!("Released. The work is on the branch {}.", branch.name));
        }
        Ledger::update(&self.patch.path, |ledger| {
            ledger.released.extend(hold.fingerprints.clone())
        })?;
        say("Released. The task's next attempt pushes it, unless it changes those files again.")
    }

    fn lines(&self) -> Result<impl Iterator<Item = io::Result<String>>> {
        let lines = BufReader::new(fs::File::open(&self.patch.path)?).split(b'\n');
        Ok(lines.map(|line| Ok(String::from_utf8_lossy(&line?).into_owned())))
    }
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
