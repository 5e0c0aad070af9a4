//! Controls 12 and 13: the confinement that the model, setup, steps and checks all run in.

mod capture;
mod invocation;
#[cfg(target_os = "linux")]
mod linux;
mod quarantine;
mod readable;
#[cfg(windows)]
mod windows;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::{
    gateway::Gateway,
    report::{Clean, Downgrade, Redactor},
};
pub use capture::{Output, Tail};
pub use invocation::{Access, Invocation, Program};
#[cfg(target_os = "linux")]
use linux as system;
pub use quarantine::{ProcessesGone, Quarantine};
pub use readable::Readable;
pub use system::supervise;
#[cfg(windows)]
use windows as system;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tier {
    Namespaces,
    Landlock,
    Ordinary,
}

/// For all of one program's processes together.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct RunLimits {
    pub memory_bytes: u64,
    pub processes: usize,
}

#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Ending {
    Exited(i32),
    /// By a signal or a limit, which the text names.
    Killed(String),
    TimedOut,
    NotStarted(String),
}

impl Ending {
    pub fn exit_code(&self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(*code) } else { None }
    }
}

pub struct Finished {
    pub ending: Ending,
    pub output: Output,
    pub duration: Duration,
}

impl Finished {
    /// The end of the output, then what stopped the program if it did not stop by itself.
    pub fn log(&self, redactor: &Redactor, bytes: usize) -> Clean {
        let Output { stdout, stderr } = &self.output;
        let [stdout, stderr] = [stdout, stderr].map(|tail| tail.clean(redactor).tail(bytes));
        let note = match &self.ending {
            Ending::Killed(why) | Ending::NotStarted(why) => format!("[{why}]\n"),
            Ending::Exited(_) | Ending::TimedOut => String::new(),
        };
        // Once more as a whole, since a value may lie across the two streams.
        redactor.clean(format!("{stdout}{stderr}{note}")).tail(bytes)
    }
}

pub struct Boundary {
    pub tier: Tier,
    /// Why each stronger tier is not in use.
    pub passed_over: Vec<(Tier, String)>,
    readable: Readable,
    limits: RunLimits,
    own_program: PathBuf,
}

impl Boundary {
    /// Gives the tier asked for or fails. With none asked for, gives the strongest that works.
    pub async fn establish(
        wanted: Option<Tier>,
        readable: Readable,
        limits: RunLimits,
    ) -> Result<Self> {
        let own_program = std::env::current_exe().context("cannot find the node's own program")?;
        let mut boundary =
            Self { tier: Tier::Ordinary, passed_over: Vec::new(), readable, limits, own_program };
        for tier in [Tier::Namespaces, Tier::Landlock, Tier::Ordinary] {
            if wanted.is_some_and(|wanted| wanted != tier) {
                continue;
            }
            boundary.tier = tier;
            match boundary.try_out().await {
                Ok(()) => return Ok(boundary),
                Err(error) => boundary.passed_over.push((tier, format!("{error:#}"))),
            }
        }
        let (tier, why) = boundary.passed_over.pop().context("no tier was tried")?;
        bail!("this host cannot give the `{tier}` tier: {why}")
    }

    pub fn is_hardened(&self) -> bool {
        self.tier != Tier::Ordinary
    }

    /// The node starts its own program again, unconfined, for every command.
    pub fn may_be_written(&self, path: &Path) -> bool {
        self.readable.may_be_written(path) && !self.own_program.starts_with(path)
    }

    /// What this boundary, on this kernel, does not enforce.
    pub fn downgrades(&self) -> Vec<Downgrade> {
        let files = |reason| Downgrade { control: "process-containment", reason };
        match self.tier {
            Tier::Namespaces => Vec::new(),
            Tier::Landlock => vec![files(system::landlock_shortfall())],
            Tier::Ordinary => vec![
                files("the run can read and write whatever the node's user can"),
                Downgrade { control: "network-egress", reason: "the run can reach any address" },
            ],
        }
    }

    /// Runs a program, serving `gateway` to it. Its processes may outlive this call only as
    /// strays, which [`Quarantine::end_strays`] must then end.
    pub async fn run(
        &self,
        mut invocation: Invocation,
        gateway: Gateway,
        timeout: Duration,
        mut output: Output,
    ) -> Finished {
        invocation.access.read.extend(self.readable.paths().iter().cloned());
        let started = Instant::now();
        let running = system::run(self, invocation, gateway, &mut output);
        let ending = match tokio::time::timeout(timeout, running).await {
            Ok(Ok(ending)) => ending,
            Ok(Err(error)) => Ending::NotStarted(format!("{error:#}")),
            Err(_) => Ending::TimedOut,
        };
        Finished { ending, output, duration: started.elapsed() }
    }

    /// A tier counts as available only once a program has really run in it.
    async fn try_out(&self) -> Result<()> {
        let invocation = Invocation {
            program: Program::Script("exit 0".into()),
            cwd: self.own_program.ancestors().last().context("there is no root")?.to_owned(),
            env: BTreeMap::new(),
            stdin: String::new(),
            access: Access::default(),
        };
        let gateway = Gateway::bind()?;
        let tried = self.run(invocation, gateway, Duration::from_secs(30), Output::new(0)).await;
        let said = tried.output.stderr.clean(&Redactor::default()).tail(500);
        match tried.ending {
            Ending::Exited(0) => Ok(()),
            _ if !said.as_str().is_empty() => bail!("{}", said.as_str().trim()),
            Ending::NotStarted(why) | Ending::Killed(why) => bail!(why),
            other => bail!("a trial run ended with {other:?}"),
        }
    }
}
