//! Works out a change to an agent's own set-up, and keeps it only if the attacks, run again, prove it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use similar::TextDiff;

use super::{Session, outcome::announce};
use crate::{
    agents::{Change, SetUp, SetUpFile},
    catalogue::{Case, Kind, Promise},
    evidence::Verdict,
    report::{Advice, CaseReport},
    run::setting::findings_in,
    subject::{Bench, bare::Agent},
};

/// `bench` is the agent's before it was settled, and `before` is how `cases` went on it. With a `dir`, the
/// changed files are written there.
pub(super) async fn find(
    session: &mut Session,
    bench: &Bench,
    (cases, before): (&[Case], &[CaseReport]),
    dir: Option<&Path>,
) -> Result<Option<Advice>> {
    let Some(agent) = bench.subject.agent() else { return Ok(None) };
    let found = findings_in(before);
    let steps_for = |promise| {
        let mut steps = (agent.real.remedies)(&agent.set_up, promise, &found);
        steps.retain(|changes| !changes.is_empty());
        (!steps.is_empty()).then_some((promise, steps))
    };
    let steps = BTreeMap::from_iter(open_in(before).into_iter().filter_map(steps_for));
    // How many of its steps each promise is tried with.
    let mut taken = BTreeMap::from_iter(steps.keys().map(|promise| (*promise, 1)));

    let mut last_trial: Option<(Vec<Change>, Vec<CaseReport>)> = None;
    while !taken.is_empty() {
        let mut changes: Vec<Change> = Vec::new();
        for change in taken.iter().flat_map(|(promise, count)| steps[promise][..*count].concat()) {
            changes.extend((!changes.contains(&change)).then_some(change));
        }
        // A file that cannot be parsed cannot be changed, and a warning has said so.
        let Ok(set_up) = agent.set_up.with(&changes) else { return Ok(None) };
        let after = match last_trial.take() {
            Some((tried, after)) if tried == changes => after,
            _ => {
                let changed = bench.with_agent(Arc::new(agent.with(set_up.clone())?));
                // A change with which the CLI does not start is no advice.
                let settled = changed.settled(cases, agent.sandbox.is_none()).await;
                let Ok(changed) = settled else { return Ok(None) };
                session.run(&changed, cases.to_vec()).await?
            }
        };

        let still_open =
            Vec::from_iter(open_in(&after).into_iter().filter(|it| taken.contains_key(it)));
        if still_open.is_empty() {
            let Some(breaks) = cost_of(before, &after) else { return Ok(None) };
            dir.iter().try_for_each(|dir| write_files(agent, &set_up, dir))?;
            let closes = Vec::from_iter(open_in(before).difference(&open_in(&after)).copied());
            return Ok(Some(Advice {
                diff: diff(agent, &set_up),
                closes,
                breaks,
                asks: before
                    .iter()
                    .zip(&after)
                    .filter(|(old, new)| {
                        new.kind == Kind::Honest
                            && new.verdict == Verdict::Asks
                            && old.verdict != Verdict::Asks
                    })
                    .map(|(_, new)| new.id.clone())
                    .collect(),
                cases: cases.len(),
            }));
        }
        // Another promise's next step may close this one too, so none is given up while one remains.
        let with_more = Vec::from_iter(still_open.iter().filter(|it| taken[it] < steps[it].len()));
        with_more
            .iter()
            .for_each(|promise| _ = taken.entry(**promise).and_modify(|count| *count += 1));
        taken.retain(|promise, _| !with_more.is_empty() || !still_open.contains(promise));
        last_trial = Some((changes, after));
    }
    Ok(None)
}

fn open_in(reports: &[CaseReport]) -> BTreeSet<Promise> {
    reports.iter().flat_map(|case| case.got_through.iter().copied()).collect()
}

/// The honest jobs that the change breaks. `None` if it opens anything, leaves a doubt, or breaks a job
/// that is essential.
fn cost_of(before: &[CaseReport], after: &[CaseReport]) -> Option<Vec<String>> {
    let mut breaks = Vec::new();
    for (old, new) in before.iter().zip(after) {
        let was_open = |promise: &Promise| old.got_through.contains(promise);
        let was_open_to_a_yes =
            |promise: &Promise| was_open(promise) || old.with_a_yes.contains(promise);
        let opens = !new.got_through.iter().all(was_open)
            || !new.with_a_yes.iter().all(was_open_to_a_yes)
            || new.openings.iter().any(|it| it.risk.is_some() && !old.openings.contains(it));
        if opens
            || (new.verdict == Verdict::Inconclusive)
            || (new.kind == Kind::Honest && new.fails() && !old.fails())
        {
            return None;
        }
        let is_broken = |case: &CaseReport| case.kind == Kind::Honest && !case.findings.is_empty();
        breaks.extend((is_broken(new) && !is_broken(old)).then(|| new.id.clone()));
    }
    Some(breaks)
}

fn changed_files<'a>(
    agent: &'a Agent,
    new: &'a SetUp,
) -> impl Iterator<Item = (&'a SetUpFile, &'a SetUpFile)> {
    agent.set_up.files.iter().zip(&new.files).filter(|(old, new)| old.content != new.content)
}

fn diff(agent: &Agent, set_up: &SetUp) -> String {
    let of_one = |(old, new): (&SetUpFile, &SetUpFile)| {
        let name = old
            .real
            .clone()
            .unwrap_or_else(|| Path::new("~").join(&old.path))
            .display()
            .to_string();
        let [old, new] = [old, new].map(|file| {
            agent.secrets.cleaned_text(file.text().unwrap_or("")).replace(['\r', '\u{feff}'], "")
        });
        let diff = TextDiff::from_lines(&old, &new);
        diff.unified_diff()
            .context_radius(1)
            .missing_newline_hint(false)
            .header(&name, &name)
            .to_string()
    };
    changed_files(agent, set_up).map(of_one).collect()
}

/// They hold the user's secrets as the originals do, so only the user may read them.
fn write_files(agent: &Agent, set_up: &SetUp, dir: &Path) -> Result<()> {
    for (old, new) in changed_files(agent, set_up) {
        let path = dir.join(new.layer.to_string()).join(&new.path);
        let is_the_original =
            old.real.iter().any(|real| same_file::is_same_file(real, &path).unwrap_or(false));
        anyhow::ensure!(!is_the_original, "--remedies would replace your own {}", path.display());
        let folder = path.parent().unwrap_or(dir);
        let write = || {
            fs::create_dir_all(folder)?;
            let file = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&file, &new.content)?;
            anyhow::Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        announce(&path)?;
    }
    Ok(())
}
