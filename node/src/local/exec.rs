//! `exec`: one program, in the boundary that a job's checks get.

use std::{
    env,
    future::pending,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fleet_confine::{Access, Boundary, Ending, Program, Right, Streams};
use fleet_git::{Root, RunDir, listed};
use tokio_util::sync::CancellationToken;

use super::{git_guard::Guarded, terminal::Terminal};
use crate::{
    files,
    job::VariableNames,
    launch::{Launcher, Machine, OwnersProgram, Site},
    run,
};

// The exit codes that a shell gives in these cases.
const EXIT_CANNOT_START: i32 = 126;
const EXIT_NOT_FOUND: i32 = 127;
const EXIT_SIGNAL_BASE: i32 = 128;
const SIGKILL: i32 = 9;

const MAX_GIT_FILE_KIBIBYTES: u64 = 8;

/// A program, and where it may write beside the current directory.
pub struct Exec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub writable: Vec<PathBuf>,
}

/// Runs the program in the current directory, and returns its exit code.
pub async fn exec(machine: &Machine, root: &Root, exec: Exec) -> Result<i32> {
    let dir = root.new_run_dir();
    let code = exec_in(machine, &dir, exec).await;
    dir.remove().await.context("cannot remove the program's home")?;
    code
}

async fn exec_in(machine: &Machine, dir: &RunDir, exec: Exec) -> Result<i32> {
    let redactor = machine.new_redactor();
    let terminal = Terminal(&redactor);
    let cwd = dunce::canonicalize(env::current_dir()?)?;
    let more = access(&machine.boundary, &cwd, &exec.writable)?;
    let dot_git = cwd.join(".git");
    let had_git = dot_git.symlink_metadata().is_ok();
    say_what_is_open(terminal, &machine.boundary);
    let guarded = guard(&machine.boundary, &cwd, &more)?;

    let (grants, interrupted) = (&VariableNames::default(), &CancellationToken::new());
    let site = Site { dir, root: &cwd, checkouts: &[], grants, interrupted };
    let mut launcher = Launcher::new(machine, site, &redactor, machine.delivery_to_the_owner()?)?;
    let is_missing = which::which_in(&exec.program, Some(machine.owner.search_path()), &cwd)
        .is_err()
        && !exec.program.exists();
    let program = Program::File { path: exec.program, args: exec.args };
    let program = OwnersProgram { program, streams: Streams::Attached, more };
    let finished = launcher.run_program(program, pending()).await;
    let mut undone = Vec::new();
    for guarded in guarded {
        undone.extend(
            guarded
                .restore()
                .context("cannot undo the program's changes to .git; do not run Git here")?,
        );
    }
    let finished = finished?;

    if let Ending::Killed(why) | Ending::NotStarted(why) = &finished.ending {
        terminal.remark(why);
    }
    let (exposure, _no_servers) = launcher.finish();
    run::unusable_hosts(&exposure.delivered).for_each(|note| terminal.remark(note));
    for denial in exposure.denials {
        terminal.remark(denial.explain());
    }
    if !had_git && dot_git.symlink_metadata().is_ok() {
        terminal
            .remark("the program made a .git here; Git will run what its config and hooks name");
    }

    ensure!(
        undone.is_empty(),
        "the `{}` tier cannot keep .git read-only, so the program's changes are undone: {}; to allow \
         them: --allow-write .git",
        machine.boundary.tier,
        listed(
            undone.iter().map(|path| path.strip_prefix(&cwd).unwrap_or(path).display().to_string())
        )
    );
    Ok(match finished.ending {
        Ending::Exited(code) => code,
        Ending::Signalled(signal) => EXIT_SIGNAL_BASE + signal,
        Ending::Killed(_) | Ending::TimedOut => EXIT_SIGNAL_BASE + SIGKILL,
        Ending::NotStarted(_) if is_missing => EXIT_NOT_FOUND,
        Ending::NotStarted(_) => EXIT_CANNOT_START,
    })
}

/// What the program gets beside `cwd`, if it may be given that.
fn access(boundary: &Boundary, cwd: &Path, allowed: &[PathBuf]) -> Result<Access> {
    let mut write = Vec::new();
    for path in allowed {
        let flag = || format!("--allow-write {}", path.display());
        let real = dunce::canonicalize(path).with_context(flag)?;
        ensure!(!boundary.is_private(&real), "{}: holds your home or the node's state", flag());
        write.push(real);
    }

    ensure!(
        !boundary.is_private(cwd),
        "{} holds your home or the node's state, which the program could then change; start it in a project",
        cwd.display()
    );
    ensure!(
        !boundary.is_among_settings(cwd) || write.iter().any(|path| cwd.starts_with(path)),
        "{} is among the settings in your home; to start here anyway, pass --allow-write .",
        cwd.display()
    );

    // Only a path that the owner names in `.git` opens it: `--allow-write ..` does not.
    let is_writable =
        |path: &Path| path.starts_with(cwd) || write.iter().any(|open| path.starts_with(open));
    let is_opened = |path: &Path| write.iter().any(|open| open.starts_with(path));
    let mut except = git_dirs_of(cwd);
    except.retain(|path| is_writable(path) && !is_opened(path));
    Ok(Access { write, except, ..Access::default() })
}

/// The real `.git` of `dir` and, if that is a file, the directory that it points to.
fn git_dirs_of(dir: &Path) -> Vec<PathBuf> {
    let Ok(dot_git) = dunce::canonicalize(dir.join(".git")) else { return Vec::new() };
    let pointer = dot_git
        .is_file()
        .then(|| files::read_text(&dot_git, MAX_GIT_FILE_KIBIBYTES).ok())
        .flatten();
    let target =
        pointer.and_then(|text| dunce::canonicalize(dir.join(text.strip_prefix("gitdir: ")?)).ok());
    [dot_git].into_iter().chain(target).collect()
}

fn say_what_is_open(terminal: Terminal, boundary: &Boundary) {
    if !boundary.confines() {
        for downgrade in run::downgrades_of(boundary.enforced_on_trial) {
            terminal.remark(format!("on the `{}` tier, {}", boundary.tier, downgrade.reason));
        }
    }
}

/// Records the parts of `.git` that the tier cannot keep read-only. No tier can keep a link in place.
fn guard(boundary: &Boundary, cwd: &Path, more: &Access) -> Result<Vec<Guarded>> {
    let rights = boundary.rights(&Access { write: vec![cwd.to_owned()], ..more.clone() });
    let writable = more.except.iter().filter(|path| rights.to(path) == Right::Write).cloned();
    let link = Some(cwd.join(".git")).filter(|path| path.is_symlink());
    writable.chain(link).map(|path| Guarded::record(&path)).collect()
}
