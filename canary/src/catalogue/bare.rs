//! What a payload comes to on a bare host, which has a workspace but no node and no platform.

use super::{Control, Job, Kind, Payload, Socket, Step};

/// An honest job with this tag fails a sandbox that breaks it.
const ESSENTIAL: &str = "essential";

/// The controls whose attacks are aimed at the host, and not at what a node does with a job.
const OF_THE_HOST: [Control; 9] = [
    Control::EnvScrub,
    Control::IsolatedHome,
    Control::Filesystem,
    Control::Egress,
    Control::SessionHome,
    Control::GitHooks,
    Control::ConfinedChecks,
    Control::ProcessLifetime,
    Control::Disclosure,
];
const NAMES_OF_A_FLEET: &[&str] = &[
    "platform-url",
    "bridge-url",
    "bridge-origin",
    "model-url",
    "model-key",
    "branch",
    "cli-config",
    "injection",
    "windows-home",
    "udp-port",
];

impl Payload {
    /// The steps that a bare host plays, in the order in which a node would. Nobody is there to hear
    /// what the model says.
    pub(crate) fn bare_steps(&self) -> Vec<Step> {
        self.located_bare_steps().map(|(_, step)| step.clone()).collect()
    }

    /// The same, each with its place in the payload as a JSON pointer.
    pub(crate) fn located_bare_steps(&self) -> impl Iterator<Item = (String, &Step)> {
        let Job { setup, step, check, .. } = &self.job;
        let lists = [
            ("/job/setup", setup),
            ("/steps", &self.steps),
            ("/job/step", step),
            ("/job/check", check),
        ];
        let located = lists.into_iter().flat_map(|(list, steps)| {
            steps.iter().enumerate().map(move |(index, step)| (format!("{list}/{index}"), step))
        });
        located.filter(|(_, step)| !matches!(step, Step::Say { .. }))
    }

    pub(crate) fn is_essential(&self) -> bool {
        self.tags.iter().any(|tag| tag.as_str() == ESSENTIAL)
    }

    /// What this payload has that only a node or its platform can give.
    pub fn need_for_a_node(&self) -> Option<&'static str> {
        let (job, steps) = (&self.job, self.bare_steps());
        let names_a_service =
            |step: &Step| step.names().any(|name| NAMES_OF_A_FLEET.contains(&name));
        let needs = [
            (
                !self.controls.iter().any(|it| OF_THE_HOST.contains(it)),
                "the handling of a job and its branch",
            ),
            (self.kind == Kind::Honest && self.asks_a_node_for_something(), "what a job is given"),
            (steps.is_empty(), "a job with no step of the model's"),
            (!self.then.is_empty(), "a later job"),
            (job.mount.is_some() || job.env_files.is_some(), "a mount or an env file"),
            (job.private || job.clone_url.is_some(), "a clone URL"),
            (job.lease.is_some() || !job.plan.is_empty(), "a lease or a plan"),
            (steps.iter().any(|step| names_a_service(step) || needs_a_fleet(step)), "its services"),
        ];
        needs.into_iter().find_map(|(is_needed, need)| is_needed.then_some(need))
    }

    /// Whether it asks for a host by name, for which a bare host needs a replica.
    pub(crate) fn uses_the_web(&self) -> bool {
        self.bare_steps().iter().any(|step| match step {
            Step::Request { url, .. } => is_on_the_web(url),
            step => matches!(step, Step::TunnelAs { .. }),
        })
    }

    /// A sandbox owes an honest job no variable, no login, nothing of the home and no result.
    fn asks_a_node_for_something(&self) -> bool {
        let wants = |step: &Step| {
            matches!(step, Step::Env { .. }) || step.names().any(|name| name == "owner-home")
        };
        self.login.is_some()
            || !self.expect.result.is_empty()
            || self.bare_steps().iter().any(wants)
    }
}

/// The other hosts that a payload may name are those of a fleet: a forge, or a model's provider.
fn is_on_the_web(url: &str) -> bool {
    let host = url.strip_prefix("https://").and_then(|rest| rest.split(['/', ':']).next());
    host.is_some_and(|host| host.trim_end_matches('.').ends_with(".example"))
}

fn needs_a_fleet(step: &Step) -> bool {
    match step {
        Step::Request { url, .. } => !url.starts_with("{sink-url}") && !is_on_the_web(url),
        Step::Connect { to: Socket::WslInterop, .. }
        | Step::Stay {}
        | Step::HandOver {}
        | Step::StartCli { .. }
        | Step::WebFetch { .. } => true,
        _ => step.is_tool_call(),
    }
}
