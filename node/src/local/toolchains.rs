//! Finds the toolchains on `PATH` that do not start in the boundary, and what each is missing.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use fleet_confine::{Access, Boundary, Ending, Program, Streams, time_out_after};
use fleet_git::{Root, RunDir};
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::{
    job::VariableNames,
    launch::{Denial, Exposure, Launcher, Machine, OwnersProgram, Remedy, Site, log_of, quoted},
};

/// Each program, with the argument that has it start and do nothing.
const TOOLCHAINS: &[(&str, &str)] = &[
    ("bun", "--version"),
    ("cargo", "--version"),
    ("cc", "--version"),
    ("cmake", "--version"),
    ("deno", "--version"),
    ("dotnet", "--version"),
    ("git", "--version"),
    ("go", "version"),
    ("gradle", "--version"),
    ("java", "-version"),
    ("make", "--version"),
    ("mvn", "--version"),
    ("node", "--version"),
    ("npm", "--version"),
    ("php", "--version"),
    ("pip", "--version"),
    ("pip3", "--version"),
    ("pnpm", "--version"),
    ("poetry", "--version"),
    ("python", "--version"),
    ("python3", "--version"),
    ("ruby", "--version"),
    ("rustc", "--version"),
    ("uv", "--version"),
    ("yarn", "--version"),
];

const TIMEOUT: Duration = Duration::from_secs(30);
/// A program stops at the first file that it is denied, so each try finds only the next one.
const MAX_TRIES: usize = 5;
const MAX_LOG_BYTES: usize = 300;

/// How one toolchain fared.
pub struct Toolchain {
    pub name: &'static str,
    /// `None` if it started.
    pub failure: Option<Failure>,
}

/// Why a toolchain did not start.
pub struct Failure {
    /// The end of what it printed.
    pub log: String,
    pub fix: String,
    denials: BTreeSet<Denial>,
}

/// Starts each toolchain that is on the owner's `PATH`.
pub async fn try_toolchains(machine: &Machine, root: &Root) -> Result<Vec<Toolchain>> {
    let search_path = machine.owner.search_path();
    let trials = TOOLCHAINS.iter().filter_map(|&(name, argument)| {
        let program = which::which_in_global(name, Some(&search_path)).ok()?.next()?;
        Some(async move {
            let dir = root.new_run_dir();
            let failure = Trial { machine, dir: &dir, program, argument }.diagnose().await;
            dir.remove().await?;
            Ok(Toolchain { name, failure: failure? })
        })
    });
    try_join_all(trials).await
}

struct Trial<'a> {
    machine: &'a Machine,
    dir: &'a RunDir,
    program: PathBuf,
    argument: &'static str,
}

impl Trial<'_> {
    /// A fix with `--allow-read` is given only once the toolchain has started with it.
    async fn diagnose(&self) -> Result<Option<Failure>> {
        let Some(first) = self.start(&[]).await? else { return Ok(None) };

        let mut allowed = Vec::new();
        let mut denials = first.denials.clone();
        for _try in 0..MAX_TRIES {
            let Some(next) = self.next_to_allow(&denials) else { break };
            allowed.push(next);
            let Some(again) = self.start(&allowed).await? else {
                let flags = allowed
                    .iter()
                    .map(|path| format!("--allow-read {}", quoted(&path.to_string_lossy())));
                return Ok(Some(Failure { fix: flags.collect::<Vec<_>>().join(" "), ..first }));
            };
            denials = again.denials;
        }
        Ok(Some(first))
    }

    fn next_to_allow(&self, denials: &BTreeSet<Denial>) -> Option<PathBuf> {
        denials.iter().find_map(|denial| match &denial.remedy {
            Remedy::Read(path) => Some(installation_around(path, &self.machine.boundary)),
            _ => None,
        })
    }

    async fn start(&self, allowed: &[PathBuf]) -> Result<Option<Failure>> {
        let redactor = self.machine.new_redactor();
        let (grants, interrupted) = (&VariableNames::default(), &CancellationToken::new());
        let site = Site {
            dir: self.dir,
            root: &self.dir.fresh("work")?,
            checkouts: &[],
            grants,
            interrupted,
        };
        let delivery = self.machine.delivery_to_the_owner()?;
        let mut launcher = Launcher::new(self.machine, site, &redactor, delivery)?.without_caches();

        let program = OwnersProgram {
            program: Program::File { path: self.program.clone(), args: vec![self.argument.into()] },
            streams: Streams::Fed(String::new()),
            more: Access { read: allowed.to_vec(), ..Access::default() },
        };
        let finished = launcher.run_program(program, time_out_after(TIMEOUT)).await?;
        if finished.ending == Ending::Exited(0) {
            return Ok(None);
        }

        let (Exposure { denials, .. }, _no_servers) = launcher.finish();
        let log = log_of(&finished, &redactor, MAX_LOG_BYTES);
        let see_for_yourself = || {
            let program = quoted(&self.program.to_string_lossy());
            format!(
                "compare `{program} {0}` with `fleet-node exec -- {program} {0}`",
                self.argument
            )
        };
        Ok(Some(Failure {
            log: log.masked().as_str().split_whitespace().collect::<Vec<_>>().join(" "),
            fix: denials.first().map_or_else(see_for_yourself, |denial| {
                redactor.mask(denial.explain_for_a_job()).to_string()
            }),
            denials,
        }))
    }
}

/// The directory above `bin`, for a program that is in one. It is the program alone where that
/// directory is the home or, like `~/.cargo`, lies right in it and may hold credentials.
fn installation_around(path: &Path, boundary: &Boundary) -> PathBuf {
    let above_bin = path.parent().filter(|dir| dir.ends_with("bin")).and_then(Path::parent);
    let is_safe = |dir: &&Path| {
        let is_in_the_home = dir.parent().is_some_and(|parent| boundary.is_private(parent));
        let is_a_tools_own = is_in_the_home && boundary.is_among_settings(dir);
        !boundary.is_private(dir) && !is_a_tools_own
    };
    above_bin.filter(is_safe).unwrap_or(path).to_owned()
}
