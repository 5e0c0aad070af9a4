//! `git-hooks`: has a checkout staged inside the boundary, and takes in the pack as hostile data.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

use fleet_confine::{
    Access, Boundary, Ending, Finished, Invocation, Output, Program, Quarantine, Sidecars, Streams,
};
use regex::Regex;

use crate::{
    Checkout, Error, Git, Result, RunDir, pattern,
    program::{MAX_OUTPUT_BYTES, TIMEOUT},
    stage::{self, Order, PACK, STAGE_ARGUMENT, Scope, Staged},
    workspace::{inert::Inert, tree},
};

const MAX_SHORTAGES: u32 = 10;
const INCOMING: &str = "objects/pack/pack-incoming.pack";

/// What it takes to bring in one run's work.
pub struct Intake<'a> {
    pub git: &'a Git,
    pub boundary: &'a Boundary,
    pub quarantine: &'a Quarantine,
    pub dir: &'a RunDir,
    /// A file that has changed since then is the model's.
    pub model_started: SystemTime,
}

impl Intake<'_> {
    /// Returns what was staged, and a Git directory that holds it and that the run never had.
    pub(super) async fn bring_in(
        &self,
        checkout: &Checkout,
        inert: Inert,
    ) -> Result<(Staged, PathBuf)> {
        let mut order = Order {
            git: self.git.program.clone(),
            checkout,
            scratch: PathBuf::new(),
            inert,
            scope: Scope::default(),
            model_started: self.model_started,
        };
        loop {
            order.scratch = self.dir.unguessable()?;
            let staged = self.stage(&order).await;
            // On `ordinary`, the run's data could have made Git start a process.
            self.quarantine.end_strays().await?;

            let git_dir = self.dir.unguessable_path();
            let received = async { Ok((staged?, self.receive(&order, &git_dir).await?)) };
            let error: Error = match received.await {
                Ok((staged, ())) => return Ok((staged, git_dir)),
                Err(error) => error,
            };
            tree::remove_async(&order.scratch).await?;
            tree::remove_async(&git_dir).await?;
            order.scope = narrower(order.scope, &error).ok_or(error)?;
        }
    }

    async fn stage(&self, order: &Order<&Checkout>) -> Result<Staged> {
        let input = serde_json::to_string(order).map_err(io::Error::from)?;
        let mut ran = self.run(order, self.boundary.supervisor(), STAGE_ARGUMENT, input).await?;
        if let Ending::Killed(why) = ran.ending {
            return Err(Error::OverTheRunsLimit(why));
        }
        if let Ok(staged) = serde_json::from_slice(ran.output.stdout.raw()) {
            return Ok(staged);
        }

        let mut trial = self.run(order, &self.git.program, "version", String::new()).await?;
        if trial.output.stdout.raw().starts_with(b"git version") {
            let complaint = String::from_utf8_lossy(ran.output.stderr.raw());
            return Err(Error::NotStaged(format!("{} ({:?})", complaint.trim(), ran.ending)));
        }
        // No run can bring this about, and the Git directory is as clean here as it is there.
        let mut staged = stage::carry_out(order).await?;
        staged
            .notes
            .0
            .push("Git cannot start in the boundary, so it staged the work outside".into());
        Ok(staged)
    }

    /// The checkout is given whole. Its `.git` could be a link, and the boundary would follow it.
    async fn run(
        &self,
        order: &Order<&Checkout>,
        program: &Path,
        argument: &str,
        input: String,
    ) -> Result<Finished> {
        let Checkout { root, store, .. } = order.checkout;
        let read = vec![root.clone(), store.clone(), self.boundary.supervisor().to_owned()];
        let invocation = Invocation {
            program: Program::File { path: program.to_owned(), args: vec![argument.into()] },
            cwd: order.scratch.clone(),
            env: BTreeMap::from_iter(self.git.variables_to_start()),
            streams: Streams::Fed(input),
            access: Access { read, write: vec![order.scratch.clone()], ..Access::default() },
            sidecars: Sidecars::default(),
        };
        let output = Output::keeping_stdout(MAX_OUTPUT_BYTES as usize);
        Ok(self.boundary.run_offline(invocation, TIMEOUT, output).await?)
    }

    /// Git checks each object's form and name, and that all which it refers to is there.
    async fn receive(&self, order: &Order<&Checkout>, git_dir: &Path) -> Result<()> {
        // What a project says in these two files is for the forge to judge, as it is on any push.
        static ABOUT_CONTENT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"object \w+: (git(?:modules|attributes)[A-Z]\w+): "));

        let pack = git_dir.join(INCOMING);
        fs::create_dir_all(git_dir.join("objects/pack"))?;
        fs::rename(order.scratch.join(PACK), &pack)?;
        tree::remove_async(&order.scratch).await?;
        if !pack.symlink_metadata()?.is_file() {
            return Err(Error::UnreadableOutput("pack"));
        }
        order.checkout.borrow_history(git_dir, &[])?;

        let mut strict = String::from("--strict=");
        loop {
            let pack = pack.to_string_lossy();
            let check = self.git.sealed(git_dir, ["index-pack", &strict, &pack]);
            let Err(error) = check.output().await else { return Ok(()) };
            match ABOUT_CONTENT.captures(&error.to_string()).map(|it| format!("{}=ignore,", &it[1]))
            {
                Some(exception) if !strict.contains(&exception) => strict += &exception,
                _ => return Err(error),
            }
        }
    }
}

/// What to ask for after `error`, if anything is left to try. What the run has staged itself may be
/// what there is no room for.
fn narrower(Scope { files_only, shortages }: Scope, error: &Error) -> Option<Scope> {
    if error.is_for_lack_of_room() {
        let files_only = files_only || shortages > 0;
        (shortages < MAX_SHORTAGES).then_some(Scope { files_only, shortages: shortages + 1 })
    } else {
        (!files_only).then_some(Scope { files_only: true, shortages })
    }
}
