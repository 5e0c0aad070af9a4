//! `exec`: one program, in the boundary that a job's checks get.

use std::{
    env,
    ffi::OsString,
    future::pending,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use fleet_confine::{Access, Boundary, Ending, Program, Right, Streams};
use fleet_git::{Root, RunDir, listed};
use tokio_util::sync::CancellationToken;

use super::{git_guard::Guarded, git_settings::GitSettings, project::Project, terminal::Terminal};
use crate::{
    job::VariableNames,
    launch::{Launcher, Machine, OwnersProgram, Remedy, Site},
    owner::ensure_apart_from_credentials,
    run,
};

// The exit codes that a shell gives in these cases.
const EXIT_CANNOT_START: i32 = 126;
const EXIT_NOT_FOUND: i32 = 127;
const EXIT_KILLED: i32 = 137;

/// A program, and where it may write beside the current directory.
pub struct Exec {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub writable: Vec<PathBuf>,
}

/// How the program has ended.
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The boundary could not be made, for this reason, so the program has not started.
    NoBoundary(String),
}

/// Runs the program in the current directory.
pub async fn exec(machine: &Machine, root: &Root, exec: &Exec) -> Result<Exit> {
    let dir = root.new_run_dir();
    let exit = exec_in(machine, &dir, exec).await;
    dir.remove().await.context("cannot remove the program's home")?;
    exit
}

async fn exec_in(machine: &Machine, dir: &RunDir, exec: &Exec) -> Result<Exit> {
    let redactor = machine.new_redactor();
    let terminal = Terminal(&redactor);
    let cwd = dunce::canonicalize(env::current_dir()?)?;
    let project = Project::around(&cwd, &machine.boundary);
    let mut more = access(&machine.boundary, &project, &cwd, &exec.writable)?;
    let dot_git = cwd.join(".git");
    let had_git = dot_git.symlink_metadata().is_ok();
    say_what_is_open(terminal, &machine.boundary);

    let (grants, interrupted) = (&VariableNames::default(), &CancellationToken::new());
    let site = Site { dir, root: &cwd, checkouts: &[], grants, interrupted };
    let mut launcher = Launcher::new(machine, site, &redactor, machine.delivery_to_the_owner()?)?;
    // Git lists its settings while the node records `.git`.
    let guarding = async { guard(&machine.boundary, &cwd, &more) };
    let (settings, guarded) = tokio::join!(GitSettings::read(&machine.owner), guarding);
    let guarded = guarded?;
    more.read.extend(settings.copy_to(launcher.home(), &machine.owner)?);
    if let Some(hooks) = settings
        .hooks_elsewhere()
        .filter(|_| project.git_dirs.iter().any(|dir| more.write.contains(dir)))
    {
        terminal.remark(format!("your Git hooks in {hooks} do not run in the boundary"));
    }
    let is_missing = || {
        which::which_in(&exec.program, Some(machine.owner.search_path()), &cwd).is_err()
            && !exec.program.exists()
    };
    let program = Program::File { path: exec.program.clone(), args: exec.args.clone() };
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

    match &finished.ending {
        Ending::NotStarted(why) if finished.enforced.is_none() => {
            return Ok(Exit::NoBoundary(why.clone()));
        }

        Ending::Killed(why) | Ending::NotStarted(why) => terminal.remark(why),
        _ => (),
    }
    let (exposure, _no_servers) = launcher.finish();
    run::unusable_hosts(&exposure.delivered).for_each(|note| terminal.remark(note));
    for mut denial in exposure.denials {
        // Git writes in several places, and its errors name only the first.
        if let Remedy::Write(path) = &mut denial.remedy
            && project.git_dirs.iter().any(|dir| path.starts_with(dir))
        {
            path.clone_from(&project.git_dirs[0]);
        }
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
    if let Some(error) = finished.lost_output {
        bail!("cannot write the program's output: {error}");
    }
    Ok(match finished.ending {
        Ending::Exited(code) => Exit::Code(code),
        Ending::Signalled(signal) => Exit::Signal(signal),
        Ending::NotStarted(_) if is_missing() => Exit::Code(EXIT_NOT_FOUND),
        Ending::NotStarted(_) => Exit::Code(EXIT_CANNOT_START),
        _ => Exit::Code(EXIT_KILLED),
    })
}

/// What the program gets beside `cwd`, if it may be given that.
fn access(
    boundary: &Boundary,
    project: &Project,
    cwd: &Path,
    allowed: &[PathBuf],
) -> Result<Access> {
    let mut write = Vec::new();
    for path in allowed {
        let flag = || format!("--allow-write {}", path.display());
        let real = dunce::canonicalize(path).with_context(flag)?;
        ensure!(!boundary.is_private(&real), "{}: holds your home or the node's state", flag());
        env::home_dir()
            .iter()
            .try_for_each(|home| ensure_apart_from_credentials(&real, home))
            .with_context(flag)?;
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

    // A `.git` that is a file stands for its directories.

    if project.git_dirs.first().is_some_and(|dot_git| write.contains(dot_git)) {
        write.extend(project.git_dirs.iter().skip(1).cloned());
    }
    // Only a path that the owner names in `.git` opens it: `--allow-write ..` does not.
    let is_writable =
        |path: &Path| path.starts_with(cwd) || write.iter().any(|open| path.starts_with(open));
    let is_opened = |path: &Path| write.iter().any(|open| open.starts_with(path));
    let mut except = project.git_dirs.clone();
    except.retain(|path| is_writable(path) && !is_opened(path));
    Ok(Access { read: project.readable(cwd), write, except, ..Access::default() })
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
