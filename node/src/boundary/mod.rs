//! `filesystem` and `egress`: the confinement that the model, setup, steps and checks all run in.
//!
//! A policy goes in, and out come a finished process and what was [`Enforced`] on it. Nothing here
//! knows what a job is, or what lies behind the program's one [`Door`].

mod capture;
mod door;
mod enforced;
mod installations;
mod invocation;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod no_servers;
mod outcome;
mod policy;
mod quarantine;
mod readable;
mod rights;
#[cfg(target_os = "linux")]
mod servers;
mod shortfalls;
mod system_files;
#[cfg(windows)]
mod windows;

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

pub use capture::{Output, Tail};
pub use door::Door;
use door::ShutDoor;
pub use enforced::{Enforced, Landlock};
pub use invocation::{Access, Company, Invocation, Link, Program, Streams};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(windows)]
use no_servers as servers;
use outcome::Observed;
pub use outcome::{Ending, Finished, RefusedSocket};
pub use policy::{Policy, Tier};
pub use quarantine::{ProcessesGone, Quarantine};
pub use readable::{Readable, Sources};
pub use rights::{Right, Rights};
pub use servers::Servers;
pub use shortfalls::shortfalls;
pub use system::supervise;
#[cfg(windows)]
use windows as system;

const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// A tier that has been seen to work on this host, with the policy that it applies.
pub struct Boundary {
    pub tier: Tier,
    /// What was enforced on the trial run.
    pub enforced_on_trial: Enforced,
    /// The stronger tiers that do not work here.
    pub passed_over: Vec<PassedOver>,
    policy: Policy,
}

/// A tier whose trial run failed.
pub struct PassedOver {
    pub tier: Tier,
    pub reason: String,
}

impl Boundary {
    /// Gives the tier asked for or fails. With none asked for, gives the strongest that works.
    ///
    /// A failed trial's error output becomes its reason. `quote` makes that output fit to be shown.
    pub async fn establish(
        wanted: Option<Tier>,
        policy: Policy,
        quote: fn(&Tail) -> String,
    ) -> Result<Self> {
        let mut passed_over = Vec::new();
        for tier in Tier::STRONGEST_FIRST {
            if wanted.is_some_and(|wanted| wanted != tier) {
                continue;
            }
            match try_out(tier, &policy, quote).await {
                Ok(enforced_on_trial) => {
                    return Ok(Self { tier, enforced_on_trial, passed_over, policy });
                }
                Err(error) => passed_over.push(PassedOver { tier, reason: format!("{error:#}") }),
            }
        }

        let PassedOver { tier, reason } = passed_over.pop().context("no tier was tried")?;
        bail!("this host cannot give the `{tier}` tier: {reason}")
    }

    /// Whether programs are to be confined, and so need a proxy to reach any host. What a result
    /// discloses comes from [`Enforced`], never from this.
    pub fn confines(&self) -> bool {
        self.tier != Tier::Ordinary
    }

    /// Whether one program can neither look into another, nor signal it, nor use its door.
    pub fn keeps_programs_apart(&self) -> bool {
        let Enforced { private_namespaces, landlock, seccomp } = self.enforced_on_trial;
        seccomp && (private_namespaces || landlock.is_some_and(|landlock| landlock.scopes_signals))
    }

    /// Whether a run may be given `path` to work in. It must not hold the supervisor, which starts
    /// unconfined for every later program.
    pub fn may_be_written(&self, path: &Path) -> bool {
        self.policy.readable.may_be_written(path) && !self.policy.supervisor.starts_with(path)
    }

    /// Whether `path` holds the owner's home or the node's state, and so may not be given at all.
    pub fn is_private(&self, path: &Path) -> bool {
        self.policy.readable.is_private(path)
    }

    /// Whether `path` is where the owner's programs keep their settings, such as `~/.ssh`.
    pub fn is_among_settings(&self, path: &Path) -> bool {
        self.policy.readable.is_among_settings(path)
    }

    /// What the policy lets a program with this `access` do, path by path.
    pub fn rights(&self, access: &Access) -> Rights {
        Rights::new(self.tier, self.policy.readable.paths(), access)
    }

    /// Runs a program, and serves `door` to it. If `limit` completes first, the program is stopped
    /// and that is its ending. Its processes may outlive this call only as [`Servers`], or as strays,
    /// which [`Quarantine::end_strays`] must then end.
    pub async fn run(
        &self,
        invocation: Invocation,
        door: impl Door,
        limit: impl Future<Output = Ending>,
        output: Output,
    ) -> Finished {
        run_in(self.tier, &self.policy, invocation, door, limit, output).await
    }

    /// The same for a program of the node's own that reads what a run wrote. It can reach nothing.
    pub async fn run_offline(
        &self,
        invocation: Invocation,
        timeout: Duration,
        output: Output,
    ) -> Result<Finished> {
        Ok(self.run(invocation, ShutDoor::bind()?, time_out_after(timeout), output).await)
    }
}

/// The limit of a program that may run for `duration`.
pub async fn time_out_after(duration: Duration) -> Ending {
    tokio::time::sleep(duration).await;
    Ending::TimedOut
}

async fn run_in(
    tier: Tier,
    policy: &Policy,
    mut invocation: Invocation,
    door: impl Door,
    limit: impl Future<Output = Ending>,
    mut output: Output,
) -> Finished {
    invocation.access.read.extend_from_slice(policy.readable.paths());

    // The output and the reports live out here, so that a time-out does not drop them.
    let mut observed = Observed::default();
    let started = Instant::now();
    let ending = tokio::select! {
        ended = system::run(tier, policy, invocation, door, &mut output, &mut observed) => {
            ended.unwrap_or_else(|error| Ending::NotStarted(format!("{error:#}")))
        }
        ending = limit => ending,
    };
    let Observed { enforced, refused_sockets, servers, .. } = observed;
    Finished { ending, enforced, refused_sockets, servers, output, duration: started.elapsed() }
}

/// A tier counts as available only once a program has really run in it.
async fn try_out(tier: Tier, policy: &Policy, quote: fn(&Tail) -> String) -> Result<Enforced> {
    let root = policy.supervisor.ancestors().last().context("there is no root")?;
    let invocation = Invocation {
        program: Program::Script("exit 0".into()),
        cwd: root.to_owned(),
        env: BTreeMap::new(),
        streams: Streams::Fed(String::new()),
        access: Access::default(),
        company: Company::default(),
    };
    let door = ShutDoor::bind()?;
    let limit = time_out_after(TRIAL_TIMEOUT);
    let trial = run_in(tier, policy, invocation, door, limit, Output::default()).await;

    let complaint = quote(&trial.output.stderr);
    match trial.ending {
        Ending::Exited(0) => trial.enforced.context("the supervisor did not say what it enforced"),
        _ if !complaint.is_empty() => bail!("{}", complaint.trim()),
        Ending::NotStarted(why) | Ending::Killed(why) => bail!(why),
        other => bail!("a trial run ended with {other:?}"),
    }
}
