//! Finds the toolchains on `PATH` that do not start in the boundary, or start as another version.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::Result;
use fleet_confine::{Access, Boundary, Ending, Output, Program, Streams, os, time_out_after};
use fleet_git::{Root, RunDir};
use futures_util::future::{join, try_join_all};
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

/// Why a toolchain is of no use in the boundary.
pub struct Failure {
    pub what: String,
    pub fix: String,
    denials: BTreeSet<Denial>,
}

/// Whether `program` only chooses the real one, by files that a run may lack.
pub fn is_a_shim(program: &Path) -> bool {
    program.parent().is_some_and(|dir| dir.ends_with("shims"))
}

/// Starts each toolchain on the owner's `PATH` that `is_wanted`.
pub async fn try_toolchains(
    machine: &Machine,
    root: &Root,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<Toolchain>> {
    let search_path = machine.owner.search_path();
    let trials = TOOLCHAINS.iter().filter_map(|&(name, argument)| {
        let program = which::which_in_global(name, Some(&search_path))
            .ok()?
            .next()
            .filter(|it| is_wanted(it))?;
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

    /// The shim runs unconfined here, so it starts in an empty folder, where no project can instruct it.
    async fn compare_with_the_owners(&self, inside: &[Vec<u8>; 2]) -> Result<Option<Failure>> {
        if !is_a_shim(&self.program) {
            return Ok(None);
        }
        let mut command = tokio::process::Command::new(&self.program);
        command
            .arg(self.argument)
            .current_dir(self.dir.fresh("work")?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut shim = os::spawn(&mut command)?;
        let mut outside = Output::default();
        let reading = join(
            outside.stdout.drain(shim.process.stdout.take()),
            outside.stderr.drain(shim.process.stderr.take()),
        );
        let _ = tokio::time::timeout(TIMEOUT, reading).await;

        let (inside, outside) = (
            version_in(inside),
            version_in(&[outside.stdout.raw().to_vec(), outside.stderr.raw().to_vec()]),
        );
        Ok(inside.zip(outside).filter(|(inside, outside)| inside != outside).map(|(inside, outside)| Failure {
            what: format!("is version {inside} in the boundary, and {outside} outside"),
            fix: "put the folder of the version that you want on PATH, before its manager's shims".into(),
            denials: BTreeSet::new(),
        }))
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
        let mut finished = launcher.run_program(program, time_out_after(TIMEOUT)).await?;
        if finished.ending == Ending::Exited(0) {
            let inside =
                [finished.output.stdout.raw().to_vec(), finished.output.stderr.raw().to_vec()];
            return self.compare_with_the_owners(&inside).await;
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
            what: format!(
                "does not start in the boundary: {}",
                Vec::from_iter(log.masked().as_str().split_whitespace()).join(" ")
            ),
            fix: denials.first().map_or_else(see_for_yourself, |denial| {
                redactor.mask(denial.explain_for_a_job()).to_string()
            }),
            denials,
        }))
    }
}

/// The first number with a dot in it.
fn version_in(streams: &[Vec<u8>; 2]) -> Option<String> {
    let text = String::from_utf8_lossy(&streams.join(&b' ')).into_owned();
    let mut numbers = text
        .split(|it: char| !it.is_ascii_digit() && it != '.')
        .map(|number| number.trim_matches('.'));
    numbers.find(|number| number.contains('.')).map(String::from)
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
