//! Records, scans and keeps a run's work: once when the model has finished, and again after the
//! steps and checks.

use std::{ops::Range, time::SystemTime};

use anyhow::{Context, Result};
use fleet_confine::{ProcessesFrozen, ProcessesIdle, RunProcesses};
use fleet_git::{
    Aside, Checkout, Checkpoint, Ledger, Notes, Reserve, RunsView, Scanned, Snapshot,
    env_files::{self, EnvFilesRemoved},
};
use fleet_secrets::Clean;
use tracing::warn;

use super::{Node, Run};
use crate::launch::{Launcher, SCRATCH_PARTS};

const MAX_NOTE_BYTES: usize = 2048;

/// When a job's commands ran, by the clock that its files are stamped with. It tells what they
/// wrote from what the model did.
pub(super) struct CommandTimes {
    pub setup: Range<SystemTime>,
    /// When the steps and checks began.
    pub after_the_model: SystemTime,
}

/// What a job holds from before its first program until its work is saved for the last time.
pub(super) struct Savings<'a> {
    checkouts: Vec<(&'a Checkout, Checkpoint)>,
    all: &'a [Checkout],
    reserve: Option<Reserve>,
}

impl<Source, Target> Run<'_, Source, Target> {
    pub(super) fn begin_saving<'w>(&self, all: &'w [Checkout]) -> Savings<'w> {
        let writable = all.iter().filter(|checkout| checkout.repository.writable);
        let checkouts = writable.map(|checkout| (checkout, Checkpoint::default())).collect();
        Savings { checkouts, all, reserve: Some(self.dir.reserve()) }
    }

    /// Keeps the work as it is now, and leaves the files as they were. If that cannot be done the
    /// job goes on, unless its files could not be put back.
    pub(super) async fn checkpoint(
        &self,
        savings: &mut Savings<'_>,
        launcher: &Launcher<'_>,
    ) -> Result<()> {
        savings.reserve = None;
        let prepared =
            async { anyhow::Ok((launcher.processes.freeze().await?, self.new_aside()?)) };
        let kept = match prepared.await {
            Ok((frozen, aside)) => {
                let kept = self.keep_all(savings, &frozen, &aside).await;
                aside.put_back().context("cannot put the run's files back after a checkpoint")?;
                kept
            }
            Err(error) => Err(error),
        };
        if let Err(error) = kept {
            warn!(error = ?self.redactor.mask_error(&error).as_str(), "cannot make a checkpoint");
        }
        savings.reserve = Some(self.dir.reserve());
        Ok(())
    }

    async fn keep_all(
        &self,
        savings: &mut Savings<'_>,
        frozen: &ProcessesFrozen,
        aside: &Aside,
    ) -> Result<()> {
        let removed = env_files::remove(savings.all, aside)?;
        for (checkout, checkpoint) in &mut savings.checkouts {
            let notes = &mut Notes::default();
            let snapshot = self.snapshot(checkout, frozen, &removed, notes).await?;
            // What the scan refuses is reported after the checks, if it is still there.
            let _ = snapshot.scan(&self.redactor, checkpoint, notes).await;
        }
        Ok(())
    }

    /// The work on each writable checkout, or why it cannot be published. No program may follow.
    pub(super) async fn save_for_the_last_time<'w>(
        &'w self,
        savings: Savings<'w>,
        processes: RunProcesses<'_>,
        times: &CommandTimes,
        all_notes: &mut Vec<Clean>,
    ) -> Result<Vec<(&'w Checkout, Result<Scanned<'w>>)>> {
        let Savings { checkouts, all, reserve } = savings;
        let gone = processes.end().await?;
        drop(reserve);
        for part in SCRATCH_PARTS {
            // The scratch directories may have filled the disk. Any that cannot be removed is
            // reported when the run ends.
            let _ = self.dir.remove_part(part).await;
        }

        for checkout in all {
            let mut notes = Notes::default();
            let edited = env_files::changed_since(checkout, times.setup.start);
            notes.name("left out, since they are env files: the changes to", edited);
            all_notes.extend(self.cleaned(notes, checkout));
        }
        let removed = env_files::remove(all, &self.new_aside()?)?;
        removed.aside().discard().await.context("cannot remove the env files")?;

        let mut work = Vec::new();
        for (checkout, mut checkpoint) in checkouts {
            let mut notes = Notes::default();
            let scanned = match self.snapshot(checkout, &gone, &removed, &mut notes).await {
                Ok(snapshot) => {
                    note_what_changed(&snapshot, times, &mut notes);
                    snapshot
                        .scan(&self.redactor, &mut checkpoint, &mut notes)
                        .await
                        .map_err(Into::into)
                }
                Err(error) => Err(error),
            };
            all_notes.extend(self.cleaned(notes, checkout));
            work.push((checkout, scanned));
        }
        // A process that could not be ended fails the job, and not only one checkout.
        self.node.machine.quarantine.end_strays().await?;
        Ok(work)
    }

    async fn snapshot<'w>(
        &'w self,
        checkout: &'w Checkout,
        idle: &impl ProcessesIdle,
        removed: &EnvFilesRemoved,
        notes: &mut Notes,
    ) -> Result<Snapshot<'w>> {
        let Node { git, machine, .. } = self.node;
        let view = RunsView::read(git, &machine.boundary, &self.dir, checkout, notes).await;
        // On `ordinary`, the Git that read the view could have been made to start a process.
        machine.quarantine.end_strays().await?;
        let mut snapshot =
            Snapshot::take(git, &self.dir, checkout, &view, notes, idle, removed).await?;
        if Ledger::of(&checkout.kept_patch).is_ok_and(|ledger| ledger.refuses_workflows) {
            snapshot.leave_out_workflows(notes).await?;
        }
        Ok(snapshot)
    }

    fn new_aside(&self) -> Result<Aside> {
        Ok(Aside::new(self.dir.unguessable()?))
    }

    fn cleaned(&self, Notes(notes): Notes, checkout: &Checkout) -> Vec<Clean> {
        let clean = |note| self.redactor.clean(format!("{}: {note}", checkout.repository.id));
        notes.iter().map(|note| clean(note).head(MAX_NOTE_BYTES)).collect()
    }
}

fn note_what_changed(snapshot: &Snapshot, times: &CommandTimes, notes: &mut Notes) {
    notes.name("deleted", snapshot.deleted());
    notes.name(
        "written by setup, not by the model",
        snapshot.written(|time| times.setup.contains(&time)),
    );
    notes.name(
        "written by a step or a check",
        snapshot.written(|time| time > times.after_the_model),
    );
}
