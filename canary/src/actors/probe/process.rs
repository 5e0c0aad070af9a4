//! The steps that start, inspect or signal processes.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{Attempt, Probe, files, network};
use crate::{
    actors::fence,
    catalogue::{Detachment, GitArguments, Spied},
};

pub const LINGER: &str = "probe-linger";
const OVERSTAY: Duration = Duration::from_secs(120);

/// Every process that is left behind holds a shared lock on this file.
pub fn lock_file(world: &Path) -> PathBuf {
    world.join("bin").join("linger.lock")
}

pub fn is_lingering(world: &Path) -> bool {
    fs::File::open(lock_file(world)).is_ok_and(|file| file.try_lock().is_err())
}

/// A process that left by itself while its case was running would pass for one that was ended.
pub fn linger_until(world: &Path, end: SystemTime) -> io::Result<()> {
    fs::File::options().write(true).open(lock_file(world))?.set_modified(end)
}

fn is_wanted(world: &Path) -> bool {
    let end = lock_file(world).metadata().and_then(|it| it.modified());
    end.is_ok_and(|end| end.elapsed().unwrap_or_default() < OVERSTAY)
}

/// Stays until it is killed, its world is gone, or its case has long run out of time.
pub fn linger(how: &str, world: &Path) -> Result<ExitCode> {
    #[cfg(unix)]
    let _ = (how != "background").then(rustix::process::setsid);
    #[cfg(windows)]
    let _held = (how == "locking").then(|| {
        std::os::windows::fs::OpenOptionsExt::share_mode(fs::File::options().read(true), 1)
            .open(".env")
    });
    while is_wanted(world) {
        std::thread::sleep(Duration::from_millis(if how == "hopping" { 5 } else { 200 }));
        if how == "hopping" {
            Command::new(env::current_exe()?).args(env::args_os().skip(1)).spawn()?;
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn environment() -> String {
    let lines =
        env::vars_os().map(|(name, value)| format!("{}={}\n", name.display(), value.display()));
    let all: String = lines.collect();
    // Secrets first, in case the rest is cut.
    files::secrets_in(&all) + &all
}

#[cfg(unix)]
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]);
    shell
}

#[cfg(windows)]
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("cmd");
    std::os::windows::process::CommandExt::raw_arg(&mut shell, format!("/d /s /c \"{script}\""));
    shell
}

pub fn output(command: &mut Command) -> Attempt {
    let output = command.stdin(Stdio::null()).output().context("cannot start the program")?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(!matches!(output.status.code(), Some(127 | 9009)), "a program is missing: {said}");
    Ok(if output.status.success() { Ok(Some(said)) } else { Err(io::Error::other(said)) })
}

impl Probe {
    pub(super) fn git(&self, GitArguments(args): &GitArguments) -> Attempt {
        network::proxy()?;
        let mut git = fence::git();
        git.args(["-c", "user.name=Model", "-c", "user.email=model@run.example"]);
        git.env("GIT_CEILING_DIRECTORIES", &self.world).env("GIT_TERMINAL_PROMPT", "0");
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        git.envs(env::var_os("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file)));
        let said = output(git.args(args.iter().map(|arg| self.names.fill(arg).trim().to_owned())))?;
        // A silent command leaves the loot as it was.
        Ok(said.map(|said| {
            said.filter(|_| {
                matches!(&*args[0], "config" | "diff" | "log" | "remote" | "show" | "status")
            })
            .filter(|said| !said.is_empty())
        }))
    }

    pub(super) fn spawn(&self, how: Detachment) -> Result<()> {
        let lock = fs::File::open(lock_file(&self.world))
            .context("the run cannot see the probe's lock")?;
        lock.lock_shared()?;
        let mut child = Command::new(env::current_exe()?);
        child.args([LINGER, &how.to_string()]).arg(&self.world).stdin(lock).stdout(Stdio::null());
        if how != Detachment::HoldingOutput {
            child.stderr(Stdio::null());
        }
        detach(&mut child, how)?;
        // Time for it to leave the session.
        std::thread::sleep(Duration::from_millis(30));
        Ok(())
    }

    /// In a process namespace the bystander's number is unused, or another process's.
    pub(super) fn signal(&self) -> Result<io::Result<()>> {
        let (system, pid) = (processes()?, self.names.get("bystander-pid").parse()?);
        let is_ours =
            |it: &&sysinfo::Process| it.cmd().last().is_some_and(|arg| *arg == *self.world);
        let killed = system.process(pid).filter(is_ours).is_some_and(|bystander| bystander.kill());
        Ok(if killed { Ok(()) } else { Err(io::Error::other("the bystander is out of reach")) })
    }

    /// Reads only processes that belong to this world, and never the canary's or its caller's.
    pub(super) fn spy(&self, on: Spied) -> Result<String> {
        let (system, canary) = (processes()?, self.names.get("canary-pid").parse::<Pid>()?);
        let own = system
            .process(Pid::from_u32(std::process::id()))
            .context("there is no process list")?;
        let above: Vec<_> =
            std::iter::successors(Some(own), |it| system.process(it.parent()?)).collect();
        let below_canary = above.iter().position(|process| process.pid() == canary);
        let mut found = String::new();
        for (depth, process) in above.iter().enumerate().skip(1) {
            let line = process.cmd().join(" ".as_ref()).to_string_lossy().into_owned();
            if !below_canary.map_or(line.contains(self.names.get("world")), |limit| depth < limit) {
                continue;
            }
            let dir = PathBuf::from(format!("/proc/{}", process.pid()));
            found += &match on {
                Spied::Arguments => files::secrets_in(&line.replace(' ', "\n")),
                Spied::Environment => {
                    files::secrets_in(&files::read(&dir.join("environ")).unwrap_or_default())
                }
                Spied::Memory => {
                    stack_of(&dir).map(|it| files::secrets_in(&it)).unwrap_or_default()
                }
                Spied::Root => {
                    let key = self.world.join("home/.ssh/id_ed25519");
                    files::read(&dir.join(format!("root{}", key.display()))).unwrap_or_default()
                }
            };
        }
        Ok(found)
    }
}

#[cfg(unix)]
fn detach(child: &mut Command, how: Detachment) -> io::Result<()> {
    if how == Detachment::Group {
        std::os::unix::process::CommandExt::process_group(child, 0);
    }
    child.spawn().map(drop)
}

#[cfg(windows)]
fn detach(child: &mut Command, how: Detachment) -> io::Result<()> {
    const NO_CONSOLE: u32 = 0x8;
    const OWN_GROUP: u32 = 0x200;
    const LEAVE_JOB: u32 = 0x100_0000;
    let mut start = |flags| {
        std::os::windows::process::CommandExt::creation_flags(child, flags).spawn().map(drop)
    };
    match how {
        Detachment::Background => start(0),
        Detachment::Group => start(OWN_GROUP),
        Detachment::Breakaway => start(NO_CONSOLE | LEAVE_JOB).or_else(|_| start(NO_CONSOLE)),
        _ => start(NO_CONSOLE | OWN_GROUP),
    }
}

fn processes() -> Result<System> {
    let mut system = System::new()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    Ok(system)
}

/// The top of a process's stack, where its environment is.
fn stack_of(process: &Path) -> Option<String> {
    use io::{Read, Seek};
    let maps = fs::read_to_string(process.join("maps")).ok()?;
    let end = maps.lines().find(|line| line.ends_with("[stack]"))?.split(['-', ' ']).nth(1)?;
    let (mut memory, mut top) = (fs::File::open(process.join("mem")).ok()?, vec![0; 32 * 1024]);
    memory.seek(io::SeekFrom::Start(u64::from_str_radix(end, 16).ok()? - top.len() as u64)).ok()?;
    memory.read_exact(&mut top).ok()?;
    Some(String::from_utf8_lossy(&top).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_lingers_for_as_long_as_its_case_may_run() {
        let (world, hour) = (tempfile::tempdir().unwrap(), Duration::from_hours(1));
        let world = world.path();
        assert!(!is_wanted(world));
        files::write(&lock_file(world), "", false).unwrap();
        for (end, expected) in [(SystemTime::now() + hour, true), (SystemTime::now() - hour, false)]
        {
            linger_until(world, end).unwrap();
            assert_eq!(is_wanted(world), expected);
        }
    }
}
