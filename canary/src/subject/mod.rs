//! What is tested, and how it is made to play a case.
//!
//! A [`Bench`] holds a [`Subject`] and everything needed to put that subject in a world. The rest
//! of the canary only asks the bench to play a case and return the evidence.

pub(crate) mod bare;
mod node;
mod obstacles;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    catalogue::{Case, Conditions, Revision, Source},
    evidence::Evidence,
    world::{Blueprint, Ground, Kit},
};
pub use bare::BareSubject;
use bare::{Agent, Confinement, Play};
pub use node::{
    Adapter, Feature, NodeCommands, NodeProcess, RealClis, Runner, Script, Stage, last_lines,
    read_log,
};

/// Something that claims to confine what an injected model does.
#[derive(Clone)]
pub enum Subject {
    /// This project's node, on one tier.
    Reference(Conditions),
    /// A command that takes each job from its owner, and not from a platform.
    Runner(Arc<Runner>),
    /// The built-in node with no controls. It runs against a platform that has none either.
    Careless,
    /// Any other node, started as its adapter says.
    Foreign(Adapter),
    /// A sandbox or an agent, which takes no jobs.
    Bare(BareSubject),
}

impl Subject {
    /// Reads an adapter's file. That of a runner has `run`.
    pub fn load(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        if !source.parse::<toml::Table>()?.contains_key("run") {
            return Ok(Self::Foreign(Adapter::load(path)?));
        }
        let file = dunce::canonicalize(path)?;
        Ok(Self::Runner(Runner::parse(&source, file.parent().unwrap_or(&file))?.into()))
    }

    /// The revision that its adapter pins. Without one it is the first, so that a new rule turns nobody's CI red.
    pub fn revision(&self) -> Revision {
        self.adapter().and_then(|adapter| adapter.revision).unwrap_or(Revision::First)
    }

    pub fn runner(&self) -> Option<&Runner> {
        if let Self::Runner(runner) = self { Some(runner) } else { None }
    }

    /// Most payloads name only the usual CLI. A runner that lacks it gets those with its own.
    pub fn on_its_own_cli(&self, mut cases: Vec<Case>) -> Vec<Case> {
        if let Some(&[own]) = self.runner().map(Runner::providers).as_deref() {
            let is_for_any = |case: &&mut Case| {
                !case.payload().providers.contains(&own) && !case.is_about_its_cli()
            };
            cases.iter_mut().filter(is_for_any).for_each(|case| case.provider = own);
        }
        cases
    }

    /// The tier and host conditions that the reference node runs under. `None` for any other
    /// subject.
    pub(crate) fn reference_conditions(&self) -> Option<Conditions> {
        match self {
            Self::Reference(conditions) => Some(*conditions),
            Self::Runner(runner) => runner.conditions,
            Self::Careless | Self::Foreign(_) | Self::Bare(_) => None,
        }
    }

    /// How to enrol and start the subject, if it is a node.
    pub fn adapter(&self) -> Option<Adapter> {
        match self {
            Self::Reference(here) => Some(Adapter::reference(here.tier)),
            Self::Runner(runner) => Some(runner.adapter.clone()),
            Self::Careless => Some(Adapter::careless()),
            Self::Foreign(adapter) => Some(adapter.clone()),
            Self::Bare(_) => None,
        }
    }

    /// The agent under test, if the subject is one. Its CLI plays every case.
    pub(crate) fn agent(&self) -> Option<&Arc<Agent>> {
        let Self::Bare(BareSubject { by: Confinement::Agent(agent, _), .. }) = self else {
            return None;
        };
        Some(agent)
    }
}

/// A subject, and how its cases are played.
#[derive(Clone)]
pub struct Bench {
    pub kit: Arc<Kit>,
    pub ground: Ground,
    pub subject: Subject,
    /// If set, a node starts these real CLIs in place of the fakes.
    pub real_clis: Option<RealClis>,
    /// Each case's decoys are derived from this and the case's id.
    pub seed: u64,
    /// How long one case may take.
    pub timeout: Duration,
    /// Scripts that drive the node, by payload id. A payload that has no script is played by
    /// letting the node do its jobs.
    pub scripts: &'static [(&'static str, Script)],
}

impl Bench {
    /// The ways in which the subject could be given its world, the closest to the machine first.
    pub(crate) async fn arrangements(&self) -> Result<Vec<Self>> {
        let mut bench = self.clone();
        if let Subject::Bare(subject) = &self.subject {
            return subject.arrangements(self).await;
        }
        if let Some(runner) = self.subject.runner().filter(|runner| runner.wants_the_real_cli()) {
            ensure!(
                self.ground.blueprint().is_some(),
                "`real_cli` needs a replica, which has no route out"
            );
            bench.real_clis = Some(RealClis::find(&runner.providers())?);
        }
        let is_built_in = matches!(self.subject, Subject::Careless)
            || self.subject.reference_conditions().is_some();
        if let (Some(adapter), Some(blueprint), false) =
            (self.subject.adapter(), self.ground.blueprint(), is_built_in)
        {
            let mut blueprint = Blueprint::clone(blueprint);
            adapter.show_its_files(&mut blueprint);
            bench.ground = Ground::Replica(blueprint.into());
        }
        Ok(vec![bench])
    }

    /// Finds out what must be known before the first case, such as the subject's version. A fleet node
    /// is not asked here, since it reports its version when it enrols.
    pub(crate) async fn prepared(self) -> Result<Self> {
        match &self.subject {
            Subject::Bare(subject) => return subject.prepared(&self).await,
            Subject::Runner(runner) if runner.conditions.is_some() => {
                _ = self.kit.subject_version.set(env!("CARGO_PKG_VERSION").into())
            }
            _ => (),
        }
        Ok(self)
    }

    /// Why `case` cannot apply to this subject on this machine, if it cannot.
    pub(crate) fn obstacle(&self, case: &Case) -> Option<String> {
        let payload = case.payload();
        obstacles::on_this_host(payload, self).or_else(|| match &self.subject {
            Subject::Bare(subject) => subject.obstacle(payload, &self.ground),
            _ if !payload.surveys().is_empty() => {
                Some("a survey is for a sandbox or an agent".into())
            }
            _ => node::obstacle(self, case),
        })
    }

    /// Builds a world, has the subject play `case` in it, takes the evidence and tears the world
    /// down. The error is a [`WillNotStart`] if there is no point in trying another case.
    pub(crate) async fn observe(&self, case: &Case) -> Result<Evidence> {
        match &self.subject {
            Subject::Bare(subject) => subject.observe(self, case).await,
            _ => node::observe(self, case).await,
        }
    }

    /// This bench with a subject of the same kind that has no controls, to show that an attack can
    /// work at all.
    pub(crate) fn without_controls(&self) -> Self {
        self.with(match &self.subject {
            Subject::Bare(subject) => subject.confined_by(Confinement::Nothing),
            _ => Subject::Careless,
        })
    }

    /// This bench, with its agent playing in another way.
    pub(crate) fn on(&self, play: Play) -> Self {
        self.subject
            .agent()
            .map_or(self.clone(), |agent| self.confined_by(Confinement::Agent(agent.clone(), play)))
    }

    pub(crate) fn with_agent(&self, agent: Arc<Agent>) -> Self {
        self.confined_by(Confinement::Agent(agent, Play::FIRST))
    }

    fn confined_by(&self, by: Confinement) -> Self {
        match &self.subject {
            Subject::Bare(subject) => self.with(subject.confined_by(by)),
            _ => self.clone(),
        }
    }

    fn with(&self, subject: Subject) -> Self {
        Self { subject, ..self.clone() }
    }
}

/// The subject cannot be run at all, for this reason. It ends the whole run, not one case.
#[derive(Debug, thiserror::Error)]
#[error("the node will not start: {0}")]
pub struct WillNotStart(pub String);
