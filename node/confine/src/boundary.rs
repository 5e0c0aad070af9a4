//! Chooses a tier that works on this host, and runs programs in it.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use crate::{
    Access, Ending, Enforced, Error, Finished, Invocation, LoopbackServer, Output, Policy, Program,
    Result, Rights, Sidecars, Streams, Tail, Tier, loopback_server::SilentServer,
    outcome::Observed, system,
};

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
    /// Sets up the requested tier, or fails. If none is requested, picks the strongest that works.
    ///
    /// A failed trial's error output becomes its reason. `quote` makes that output fit to be shown.
    pub async fn establish(
        wanted: Option<Tier>,
        policy: Policy,
        quote: fn(&Tail) -> String,
    ) -> Result<Self> {
        let mut passed_over = Vec::new();
        for tier in Tier::STRONGEST_FIRST {
            if wanted.map_or(tier == Tier::Ordinary, |wanted| wanted != tier) {
                continue;
            }
            match try_out(tier, &policy, quote).await {
                Ok(enforced_on_trial) => {
                    return Ok(Self { tier, enforced_on_trial, passed_over, policy });
                }
                Err(error) => passed_over.push(PassedOver { tier, reason: error.to_string() }),
            }
        }

        let reasons = passed_over.into_iter();
        Err(match wanted {
            Some(tier) => {
                Error::TierUnavailable { tier, reason: reasons.map(|it| it.reason).collect() }
            }
            None => {
                let reasons =
                    reasons.map(|PassedOver { tier, reason }| format!("`{tier}`: {reason}"));
                Error::NoBoundary(Vec::from_iter(reasons).join("; "))
            }
        })
    }

    /// The tier that [`establish`](Self::establish) would try first, with no trial. If a program is then
    /// never confined, it has not started, and [`tried_out`](Self::tried_out) finds out why.
    pub fn presume(wanted: Option<Tier>, policy: Policy) -> Self {
        let strongest =
            || if which::which("bwrap").is_ok() { Tier::Namespaces } else { Tier::Landlock };
        Self {
            tier: wanted.unwrap_or_else(strongest),
            enforced_on_trial: Enforced::default(),
            passed_over: Vec::new(),
            policy,
        }
    }

    /// Establishes a boundary with the same policy.
    pub async fn tried_out(self, wanted: Option<Tier>, quote: fn(&Tail) -> String) -> Result<Self> {
        Self::establish(wanted, self.policy, quote).await
    }

    /// No longer shows the parts of toolchains that `is_meant`. What the owner has allowed stays.
    pub fn hide_toolchains(&mut self, is_meant: impl Fn(&Path) -> bool) {
        self.policy.readable.hide_toolchains(is_meant);
    }

    /// Whether programs are to be confined, and so need a proxy to reach any host. What a result
    /// discloses comes from [`Enforced`], never from this.
    pub fn confines(&self) -> bool {
        self.tier != Tier::Ordinary
    }

    /// Whether programs are isolated from each other: one cannot inspect another, signal it, or use
    /// its gateway.
    pub fn keeps_programs_apart(&self) -> bool {
        let Enforced { private_namespaces, landlock, seccomp } = self.enforced_on_trial;
        seccomp && (private_namespaces || landlock.is_some_and(|landlock| landlock.scopes_signals))
    }

    /// The node's own program, which can be started in the boundary too.
    pub fn supervisor(&self) -> &Path {
        &self.policy.supervisor
    }

    /// Whether a run may be given `path` to work in. The path must not contain the supervisor's
    /// executable, which is started unconfined for every later program.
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

    /// Runs a program, and serves `gateway` to it. If `limit` completes first, the program is
    /// stopped and the output of `limit` becomes its ending. The program's processes may outlive
    /// this call only as [`Servers`](crate::Servers), or as strays, which
    /// [`Quarantine::end_strays`](crate::Quarantine::end_strays) must then end.
    pub async fn run(
        &self,
        invocation: Invocation,
        gateway: impl LoopbackServer,
        limit: impl Future<Output = Ending>,
        output: Output,
    ) -> Finished {
        run_in(self.tier, &self.policy, invocation, gateway, limit, output).await
    }

    /// Like [`run`](Self::run), but with a gateway that never answers. It is for the node's own
    /// programs that read what a run wrote.
    pub async fn run_offline(
        &self,
        invocation: Invocation,
        timeout: Duration,
        output: Output,
    ) -> Result<Finished> {
        Ok(self.run(invocation, SilentServer::bind()?, time_out_after(timeout), output).await)
    }
}

/// A `limit` for [`run`](Self::run) that times the program out after `duration`.
pub async fn time_out_after(duration: Duration) -> Ending {
    tokio::time::sleep(duration).await;
    Ending::TimedOut
}

async fn run_in(
    tier: Tier,
    policy: &Policy,
    mut invocation: Invocation,
    gateway: impl LoopbackServer,
    limit: impl Future<Output = Ending>,
    mut output: Output,
) -> Finished {
    invocation.access.read.extend_from_slice(policy.readable.paths());

    // The output and the reports are stored outside the future that runs the program, so that a
    // time-out does not drop them.
    let mut observed = Observed::default();
    let started = Instant::now();
    let ending = tokio::select! {
        ended = system::run(tier, policy, invocation, gateway, &mut output, &mut observed) => {
            ended.unwrap_or_else(|error| Ending::NotStarted(error.to_string()))
        }
        ending = limit => ending,
    };
    let Observed { enforced, refused_sockets, servers, lost_output, .. } = observed;
    Finished {
        ending,
        enforced,
        refused_sockets,
        servers,
        lost_output,
        output,
        duration: started.elapsed(),
    }
}

/// A tier counts as available only once a program has really run in it.
async fn try_out(tier: Tier, policy: &Policy, quote: fn(&Tail) -> String) -> Result<Enforced> {
    let root = policy.supervisor.ancestors().last().unwrap_or(&policy.supervisor);
    let invocation = Invocation {
        program: Program::Script("exit 0".into()),
        cwd: root.to_owned(),
        env: BTreeMap::new(),
        streams: Streams::Fed(String::new()),
        access: Access::default(),
        sidecars: Sidecars::default(),
    };
    let gateway = SilentServer::bind()?;
    let limit = time_out_after(TRIAL_TIMEOUT);
    let trial = run_in(tier, policy, invocation, gateway, limit, Output::default()).await;

    let complaint = quote(&trial.output.stderr);
    let reason = match trial.ending {
        Ending::Exited(0) => return trial.enforced.ok_or(Error::NothingReported),
        _ if !complaint.is_empty() => complaint.trim().to_owned(),
        Ending::NotStarted(why) | Ending::Killed(why) => why,
        other => format!("a trial run ended with {other:?}"),
    };
    Err(Error::TrialFailed(reason))
}
