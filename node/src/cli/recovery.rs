//! Keeps the work of each run whose process was killed. Every command that uses the workspace root
//! does this first, so it needs nothing of that command's flags.

use std::{env, fs, io, path::Path};

use anyhow::{Context, Result};
use fleet_confine::{Boundary, Policy, Quarantine, Readable, RunProcesses, Sources, os};
use fleet_git::{Abandoned, Aside, Checkout, Checkpoint, Intake, Notes, Root, Snapshot, env_files};
use fleet_secrets::{Masked, Redactor};

use super::machine::{quote_trial_output, run_limits};
use crate::{
    launch::{self, KEY_FILE, SCRATCH_PARTS, SEALED_CREDENTIALS},
    owner::OwnerEnv,
    run::Unsaved,
};

/// Staging starts only a few processes.
const MAX_PROCESSES: u16 = 64;

/// Gives `tell` a sentence for each thing that the owner should know. A run whose work cannot be kept
/// stays, without its env files, for the next command to try.
pub async fn recover(root: &Path, tell: impl Fn(Masked)) {
    for run in Root::abandoned_runs(root) {
        let (redactor, mut notes) = (Redactor::default(), Notes::default());
        let dir = run.dir.path().display().to_string();
        if let Err(error) = recover_one(root, run, &redactor, &mut notes).await {
            notes.0.push(format!("cannot recover the work of a killed run from {dir}: {error:#}"));
        }
        notes.0.iter().for_each(|note| tell(redactor.mask_error(note)));
    }
}

async fn recover_one(
    root: &Path,
    run: Abandoned,
    redactor: &Redactor,
    notes: &mut Notes,
) -> Result<()> {
    let Unsaved::<Vec<Checkout>> { tier, model_started, mut checkouts } =
        serde_json::from_slice(&run.journal)?;
    run.make_room().await?;
    for part in SCRATCH_PARTS {
        run.dir.remove_part(part).await?;
    }
    let removed = env_files::remove(&checkouts, &Aside::new(run.dir.unguessable()?))?;
    removed.aside().discard().await?;

    let owner = OwnerEnv::capture();
    launch::learn_credentials(&owner, redactor);
    match fs::read(run.dir.path().join(SEALED_CREDENTIALS)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => (),
        sealed => (redactor.learn_sealed(&fs::read(root.join(KEY_FILE))?, sealed?))
            .context("the credentials that its work must be scanned for cannot be read")?,
    }

    os::guard_process()?;
    let (git, quarantine) = (owner.find_git().await?, Quarantine::new(|_reason| Ok(())));
    let boundary =
        Boundary::establish(Some(tier), policy(root, &owner)?, quote_trial_output).await?;
    let intake = Intake {
        git: &git,
        boundary: &boundary,
        quarantine: &quarantine,
        dir: &run.dir,
        model_started,
    };
    // The run's own processes were ended by their supervisors, when the node died.
    let gone = RunProcesses::new(&quarantine).end().await?;

    for checkout in checkouts.iter_mut().filter(|checkout| checkout.repository.writable) {
        checkout.kept.claim_again();
        let snapshot = Snapshot::take(&intake, checkout, notes, &gone, &removed).await?;
        let mut checkpoint = Checkpoint::after_a_crash(checkout);
        let refusal = snapshot.scan(redactor, &mut checkpoint, notes).await.err();
        notes.name("not all of a killed run's work is kept", refusal);
        anyhow::ensure!(!checkpoint.has_failed, "it cannot be kept");
        let id =
            checkout.kept.work().map(|_| format!("`fleet-node kept show {}`", checkout.kept.id()));
        notes.name("a killed run's work is kept for its next attempt", id);
    }
    Ok(run.remove().await?)
}

fn policy(root: &Path, owner: &OwnerEnv) -> Result<Policy> {
    let home = env::home_dir();
    let private: Vec<_> = home.as_deref().into_iter().chain([root]).collect();
    let sources =
        Sources { search_path: &owner.search_path(), private: &private, ..Sources::default() };
    Ok(Policy {
        readable: Readable::gather(&sources, |_| None)?,
        limits: run_limits(None, MAX_PROCESSES)?,
        supervisor: env::current_exe()?,
    })
}
