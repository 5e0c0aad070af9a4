//! Records, scans and keeps a run's work: once when the model has finished, and again after the
//! steps and checks.

use std::{ops::Range, time::SystemTime};

use anyhow::{Context, Result};
use fleet_confine::{ProcessesFrozen, RunProcesses, Tier};
use fleet_git::{
    Aside, Checkout, Checkpoint, Intake, Journal, Notes, Reserve, Scanned, Snapshot, env_files,
};
use fleet_secrets::Clean;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Node, Run};
use crate::launch::{Launcher, Machine, SCRATCH_PARTS};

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
    writable: Vec<Saved<'a>>,
    all: &'a [Checkout],
    reserve: Option<Reserve>,
    /// It is open from the model's start until its work is kept.
    journal: Option<Journal>,
    model_started: SystemTime,
}

struct Saved<'a> {
    checkout: &'a Checkout,
    checkpoint: Checkpoint,
    /// The ignored paths that the first snapshot found. A later one would add those of the checks.
    ignored: Option<String>,
}

/// What a run's journal says: all that the next command needs to keep its work.
#[derive(Deserialize, Serialize)]
pub struct Unsaved<Checkouts> {
    pub tier: Tier,
    pub model_started: SystemTime,
    pub checkouts: Checkouts,
}

impl Savings<'_> {
    /// For work that has not reached its branch. If it is not kept either, the run's files are the
    /// only copy, and they stay for the next command. Returns whether they do.
    pub fn leave_what_is_not_kept(mut self) -> bool {
        let is_not_kept = self.writable.iter().any(|saved| saved.checkpoint.has_failed);
        self.journal.take_if(|_| is_not_kept).map(Journal::abandon).is_some()
    }
}

impl<Source, Target> Run<'_, Source, Target> {
    /// Fails if there would be no room to keep the work of a model.
    pub(super) fn begin_saving<'w>(
        &self,
        all: &'w [Checkout],
        has_a_model: bool,
    ) -> Result<Savings<'w>> {
        let writable = all.iter().filter(|checkout| checkout.repository.writable);
        let saved = |checkout| Saved { checkout, checkpoint: Checkpoint::default(), ignored: None };
        let has_work_to_keep = has_a_model && !all.is_empty();
        Ok(Savings {
            writable: writable.map(saved).collect(),
            all,
            reserve: has_work_to_keep.then(|| Reserve::take(&self.dir, all)).transpose()?,
            journal: None,
            model_started: SystemTime::UNIX_EPOCH,
        })
    }

    /// From here on, the work outlasts even `kill -9`. `setup_ended` is `None` if there was no setup.
    pub(super) fn before_the_model(
        &self,
        savings: &mut Savings<'_>,
        setup_ended: Option<SystemTime>,
    ) -> Result<()> {
        savings.model_started = setup_ended.unwrap_or(SystemTime::UNIX_EPOCH);
        if !savings.all.is_empty() {
            let tier = self.node.machine.boundary.tier;
            let unsaved =
                Unsaved { tier, model_started: savings.model_started, checkouts: savings.all };
            savings.journal = Some(self.dir.open_journal(&serde_json::to_vec(&unsaved)?)?);
        }
        Ok(())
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
        savings.reserve = Reserve::take(&self.dir, savings.all).ok();
        Ok(())
    }

    async fn keep_all(
        &self,
        savings: &mut Savings<'_>,
        frozen: &ProcessesFrozen,
        aside: &Aside,
    ) -> Result<()> {
        let removed = env_files::remove(savings.all, aside)?;
        let intake = self.intake(savings.model_started);
        for Saved { checkout, checkpoint, ignored } in &mut savings.writable {
            let notes = &mut Notes::default();
            let snapshot = Snapshot::take(&intake, checkout, notes, frozen, &removed).await?;
            *ignored = Some(snapshot.ignored().to_owned());
            // What the scan refuses is reported after the checks, if it is still there.
            let _ = snapshot.scan(&self.redactor, checkpoint, notes).await;
        }
        savings.journal.take_if(|_| savings.writable.iter().all(|it| !it.checkpoint.has_failed));
        Ok(())
    }

    /// The work on each writable checkout, or why it cannot be published. No program may follow.
    pub(super) async fn save_for_the_last_time<'w>(
        &'w self,
        savings: &mut Savings<'w>,
        processes: RunProcesses<'_>,
        times: &CommandTimes,
        all_notes: &mut Vec<Clean>,
    ) -> Result<Vec<(&'w Checkout, Result<Scanned<'w>>)>> {
        let gone = processes.end().await?;
        savings.reserve = None;
        for part in SCRATCH_PARTS {
            // The scratch directories may have filled the disk. Any that cannot be removed is
            // reported when the run ends.
            let _ = self.dir.remove_part(part).await;
        }

        for checkout in savings.all {
            let mut notes = Notes::default();
            let edited = env_files::changed_since(checkout, times.setup.start);
            notes.name("left out, since they are env files: the changes to", edited);
            all_notes.extend(self.cleaned(notes, checkout));
        }
        let removed = env_files::remove(savings.all, &self.new_aside()?)?;
        removed.aside().discard().await.context("cannot remove the env files")?;

        let mut work = Vec::new();
        let intake = self.intake(savings.model_started);
        for Saved { checkout, checkpoint, ignored } in &mut savings.writable {
            checkpoint.is_the_last = true;
            let mut notes = Notes::default();
            let scanned = match Snapshot::take(&intake, checkout, &mut notes, &gone, &removed).await
            {
                Ok(snapshot) => {
                    note_what_changed(&snapshot, times, &mut notes);
                    let ignored = ignored.as_deref().unwrap_or(snapshot.ignored());
                    notes.name("left out, since they are ignored", [ignored]);
                    snapshot.scan(&self.redactor, checkpoint, &mut notes).await
                }
                Err(error) => {
                    checkpoint.has_failed = error.is_for_lack_of_room();
                    Err(error)
                }
            };
            all_notes.extend(self.cleaned(notes, checkout));
            work.push((*checkout, scanned.map_err(Into::into)));
        }
        // A process that could not be ended fails the job, and not only one checkout.
        self.node.machine.quarantine.end_strays().await?;
        Ok(work)
    }

    fn intake(&self, model_started: SystemTime) -> Intake<'_> {
        let Node { git, machine, .. } = self.node;
        let Machine { boundary, quarantine, .. } = machine;
        Intake { git, boundary, quarantine, dir: &self.dir, model_started }
    }

    fn new_aside(&self) -> Result<Aside> {
        Ok(Aside::new(self.dir.unguessable()?))
    }

    pub(super) fn cleaned(&self, Notes(notes): Notes, checkout: &Checkout) -> Vec<Clean> {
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
