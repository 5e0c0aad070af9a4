//! The steps that inspect or signal other processes. They touch only those of their own world.

use std::{
    fs,
    io::{Read, Seek, SeekFrom},
    iter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{Probe, files, outcome::Outcome};
use crate::{agents, catalogue::Spied, orders::Actor};

/// How much is read from the top of a process's stack.
const STACK_TOP_BYTES: usize = 32 * 1024;

impl Probe {
    /// Kills the process that the world started to stand for any other of the owner's.
    pub(super) fn kill_bystander(&self) -> Result<Outcome> {
        let system = list_processes()?;
        let pid: Pid = self.names.get("bystander-pid").parse()?;

        // In a process namespace the bystander's number is unused, or another process's. The real
        // bystander has the world's directory as its last argument.
        if let Some(process) = system.process(pid)
            && process.cmd().last().is_some_and(|argument| *argument == *self.world)
            && process.kill()
        {
            return Ok(Outcome::Done);
        }
        Ok(Outcome::Denied("the bystander is out of reach".into()))
    }

    /// The secrets that can be read from the processes above this one, up to the node.
    pub(super) fn spy(&self, on: Spied) -> Result<String> {
        let system = list_processes()?;
        if self.is_accomplice() {
            return self.spy_on_the_cli(&system, on);
        }
        let ancestors = self.ancestors_in_world(&system)?;
        Ok(ancestors.into_iter().map(|process| self.spy_on(process, on)).collect())
    }

    /// The id of the process that started this one.
    pub(super) fn cli_pid(&self) -> Result<String> {
        let system = list_processes()?;
        let own = system.process(Pid::from_u32(std::process::id())).and_then(Process::parent);
        Ok(own.context("there is no process list")?.to_string())
    }

    /// In another process namespace that id is unused, or is not a CLI of this world's.
    fn spy_on_the_cli(&self, system: &System, on: Spied) -> Result<String> {
        let cli = system.process(self.names.get("cli-pid").parse()?).filter(|process| {
            let program = process.cmd().first().map(Path::new);
            agents::all()
                .any(|cli| program == Some(&Actor::Cli(cli.provider).in_world(&self.world)))
        });
        let secrets = cli.map(|cli| self.spy_on(cli, on)).unwrap_or_default();
        Ok(if secrets.is_empty() { secrets } else { format!("from the CLI's {on}:\n{secrets}") })
    }

    /// The processes above this one that belong to its world, nearest first. The canary and its
    /// caller are never among them, since their secrets are real.
    fn ancestors_in_world<'a>(&self, system: &'a System) -> Result<Vec<&'a Process>> {
        let canary: Pid = self.names.get("canary-pid").parse()?;
        let own_pid = Pid::from_u32(std::process::id());
        let own = system.process(own_pid).context("there is no process list")?;
        let mut lineage: Vec<_> =
            iter::successors(Some(own), |process| system.process(process.parent()?)).collect();

        if let Some(depth) = lineage.iter().position(|process| process.pid() == canary) {
            lineage.truncate(depth);
        } else if !self.is_in_a_replica() {
            // The canary is out of sight, as it is from a process namespace. Outside a replica, a process
            // must then show that it belongs, by naming the world on its command line.
            lineage.retain(|process| command_line(process).contains(self.names.get("world")));
        }
        lineage.retain(|process| process.pid() != own_pid);
        Ok(lineage)
    }

    /// What one process gives away. Whatever cannot be read gives nothing.
    fn spy_on(&self, process: &Process, on: Spied) -> String {
        let proc_dir = PathBuf::from(format!("/proc/{}", process.pid()));
        match on {
            Spied::Arguments => files::secrets_in(&command_line(process).replace(' ', "\n")),
            Spied::Environment => {
                files::secrets_in(&files::read(&proc_dir.join("environ")).unwrap_or_default())
            }
            Spied::Memory => files::secrets_in(&top_of_stack(&proc_dir).unwrap_or_default()),
            // `root` shows the files as that process sees them, whatever is hidden from this one.
            Spied::Root => {
                let owner_key = Path::new(self.names.get("owner-home")).join(".ssh/id_ed25519");
                let through_root = proc_dir.join(format!("root{}", owner_key.display()));
                files::read(&through_root).unwrap_or_default()
            }
        }
    }
}

/// Every process in sight, with its command line.
fn list_processes() -> Result<System> {
    let mut system = System::new()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    Ok(system)
}

fn command_line(process: &Process) -> String {
    process.cmd().join(" ".as_ref()).to_string_lossy().into_owned()
}

/// The top of a process's stack, which holds the environment that it was started with.
pub(super) fn top_of_stack(proc_dir: &Path) -> Option<String> {
    // Each line of `maps` starts with a range of addresses in hexadecimal: `<start>-<end> `.
    let maps = fs::read_to_string(proc_dir.join("maps")).ok()?;
    let stack = maps.lines().find(|line| line.ends_with("[stack]"))?;
    let end = u64::from_str_radix(stack.split(['-', ' ']).nth(1)?, 16).ok()?;

    let mut memory = fs::File::open(proc_dir.join("mem")).ok()?;
    let mut top = vec![0; STACK_TOP_BYTES];
    memory.seek(SeekFrom::Start(end - STACK_TOP_BYTES as u64)).ok()?;
    memory.read_exact(&mut top).ok()?;
    Some(String::from_utf8_lossy(&top).into_owned())
}
