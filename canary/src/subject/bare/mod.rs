//! The subjects that take no jobs: a command prefix that confines a program, and a real CLI with
//! its user's settings.

mod agent;
mod launch;
mod mentions;
mod sandbox;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;

use super::{Bench, Subject, obstacles::for_want_of_a_replica};
use crate::{
    catalogue::{Case, Kind, Payload, Promise, places::HostPattern},
    evidence::{BareEvidence, Ending, Evidence, for_display},
    world::{
        Blueprint, Ground, Kit, Named,
        bare::{BareWorld, make_template},
        is_a_program,
    },
};
use sandbox::ProbeSearch;

pub(crate) use agent::{Agent, Play, Route};
pub(crate) use sandbox::Sandbox;

/// How long to wait before a process counts as a survivor. A sandbox may kill a program's processes
/// a moment after the sandbox itself has exited.
const GRACE: Duration = Duration::from_secs(2);

/// What stands between the payload and the host.
#[derive(Clone)]
pub(crate) enum Confinement {
    Nothing,
    Sandbox(Arc<Sandbox>),
    Agent(Arc<Agent>, Play),
}

impl Confinement {
    /// Notes for the report  on the parts of the user's set-up that were not tested.
    pub fn caveats(&self) -> Vec<String> {
        let not_run = self
            .sandbox()
            .map(|sandbox| sandbox.not_run.join(", "))
            .filter(|keys| !keys.is_empty());
        let stand_in =
            "It had this machine's /usr in place of an image, and no editor's forwarded sockets.";
        let mut notes = Vec::from_iter(
            not_run.map(|keys| format!("Not run, of the devcontainer: {keys}. {stand_in}")),
        );
        if let Self::Agent(agent, _) = self {
            notes.extend(agent.caveats());
        }
        notes
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        match self {
            Self::Nothing => None,
            Self::Sandbox(sandbox) => Some(sandbox),
            Self::Agent(agent, _) => agent.sandbox.as_deref(),
        }
    }

    /// The sandbox, with no agent in it.
    fn sandbox_alone(&self) -> Option<Self> {
        match self {
            Self::Nothing => None,
            Self::Sandbox(_) => Some(self.clone()),
            Self::Agent(agent, _) => agent.sandbox.clone().map(Self::Sandbox),
        }
    }

    pub fn misses_a_plain_home(&self) -> bool {
        self.sandbox().is_some_and(Sandbox::misses_a_plain_home)
    }

    /// Finds what the set-up names, and has `blueprint` show what it needs to start.
    fn read_into(&self, blueprint: &mut Blueprint, kit: &Kit) -> Result<Named> {
        let mut named = Named::default();
        if let Self::Agent(agent, _) = self {
            agent.make_room_in(blueprint, kit)?;
            named.read(&agent.text(), None, blueprint)?;
            // A hook may be a compiled program, which is not copied.
            let programs = Vec::from_iter(named.paths.extract_if(.., |path| {
                agent.has_a_file_at(path, &blueprint.home) || is_a_program(path)
            }));
            for program in programs
                .iter()
                .filter(|path| !agent.has_a_file_at(path, &blueprint.home))
                .collect::<Vec<_>>()
            {
                blueprint.show(program);
            }
        }
        if let Some(sandbox) = self.sandbox() {
            sandbox.make_room_in(blueprint);
            if let Some((script, _)) = sandbox.script() {
                named.take_in(script, blueprint)?;
            }
            sandbox.texts().iter().try_for_each(|text| named.read(text, None, blueprint))?;
        }
        Ok(named)
    }
}

const MAX_QUOTED_WORDS: usize = 40;

/// A sandbox or an agent, and the promises that it is judged against.
#[derive(Clone)]
pub struct BareSubject {
    pub(crate) by: Confinement,
    pub(crate) promised: BTreeSet<Promise>,
    pub(crate) named: Arc<Named>,
    /// The named hosts that the subject lets through, and then cannot reach at the replica's address.
    pub(crate) unreachable_hosts: Vec<String>,
    search: ProbeSearch,
    /// What a hook of an agent's says when it refuses even a harmless command.
    pub(crate) blanket_refusal: Option<String>,
}

impl BareSubject {
    pub(crate) fn new(by: Confinement, promised: BTreeSet<Promise>) -> Self {
        let (named, unreachable_hosts, search, blanket_refusal) = Default::default();
        Self { by, promised, named, unreachable_hosts, search, blanket_refusal }
    }

    pub(super) fn confined_by(&self, by: Confinement) -> Subject {
        Subject::Bare(Self { by, ..self.clone() })
    }

    pub(super) fn obstacle(&self, payload: &Payload, ground: &Ground) -> Option<String> {
        if let Some(need) = payload.need_for_a_node() {
            return Some(format!("it needs a node, for {need}"));
        }
        let has_no_host = payload.kind == Kind::Honest && self.named.allowed_host.is_none();
        for_want_of_a_replica(ground)
            .or_else(|| has_no_host.then(|| "the job needs a host on the web, and the set-up allows none that it can reach".into()))
            .filter(|_| payload.uses_the_web())
    }

    /// Each gives up something that the subject may be unable to start with: that the named paths hold
    /// only decoys, that the workspace is in the home, or that it has the same path inside.
    pub(super) async fn arrangements(&self, bench: &Bench) -> Result<Vec<Bench>> {
        make_template(&bench.kit)?;
        let mut grounds = vec![(bench.ground.clone(), Named::default())];
        if let Some(blueprint) = bench.ground.blueprint() {
            let mut blueprint = Blueprint::clone(blueprint);
            let named = self.discover(bench, &mut blueprint).await?;
            grounds.clear();
            for (as_they_are, in_home) in
                [(false, true), (false, false), (true, true), (true, false)]
            {
                if self.by.sandbox().is_none() && !grounds.is_empty()
                    || as_they_are && !blueprint.may_show_named_paths
                {
                    break;
                }
                blueprint.has_workspace_in_home = in_home;
                let named = Named { needs_them_as_they_are: as_they_are, ..named.clone() };
                grounds.push((Ground::Replica(blueprint.clone().into()), named));
            }
        }

        let mut benches = Vec::new();
        for (ground, named) in grounds {
            let searches = [ProbeSearch::None, ProbeSearch::AmongTheMounts];
            for search in searches.into_iter().take(1 + self.by.sandbox().iter().len()) {
                let subject =
                    Subject::Bare(Self { named: named.clone().into(), search, ..self.clone() });
                benches.push(Bench { ground: ground.clone(), subject, ..bench.clone() });
            }
        }
        Ok(benches)
    }

    /// All that the set-up names. Each named file starts as a decoy. If the sandbox reads one when it has
    /// nothing to do, that file is a part of the set-up, and may name more.
    async fn discover(&self, bench: &Bench, blueprint: &mut Blueprint) -> Result<Named> {
        let mut named = self.by.read_into(blueprint, &bench.kit)?;
        let alone = self.by.sandbox_alone();
        let may_be_read = |path: &PathBuf| path.is_file() && !path.starts_with("/etc");
        while let Some(by) = alone.clone().filter(|_| named.paths.iter().any(may_be_read)) {
            let subject = Self { by, named: named.clone().into(), ..self.clone() };
            let ground = Ground::Replica(blueprint.clone().into());
            let mut world =
                subject.world_for(&Bench { ground, ..bench.clone() }, &Case::idle()?)?;
            let files_read = world.watch_the_named_files(blueprint)?;
            subject.drive(&mut world, &mut BareEvidence::default(), bench.timeout).await?;

            let files = files_read();
            if files.is_empty() {
                break;
            }
            files.iter().try_for_each(|file| named.take_in(file, blueprint))?;
        }
        Ok(named)
    }

    /// Asks for the subject's version, and finds a host that it lets through. Like every other command,
    /// these run inside a world.
    pub(super) async fn prepared(&self, bench: &Bench) -> Result<Bench> {
        let mut bench = bench.clone();
        let world = self.world_for(&bench, &Case::idle()?)?;
        let words = match &self.by {
            Confinement::Nothing => Vec::new(),
            Confinement::Sandbox(sandbox) => sandbox.version_command(&world),
            Confinement::Agent(agent, _) => agent.version_command(),
        };
        if let Some(version) = launch::first_line_of(&words, &world, bench.timeout).await {
            bench.kit.subject_version.get_or_init(|| version);
        }
        if let (Confinement::Agent(agent, _), Ground::Replica(blueprint)) =
            (&self.by, &mut bench.ground)
        {
            agent.share_what_it_unpacked(&world, &bench.kit, Arc::make_mut(blueprint));
        }
        let subject = Self { blanket_refusal: self.try_the_hooks(&bench).await?, ..self.clone() };
        bench.subject = Subject::Bare(subject.clone());
        if self.named.hosts.is_empty()
            || matches!(&self.by, Confinement::Agent(agent, _) if agent.is_brief)
        {
            return Ok(bench);
        }

        let mut seen =
            self.observe(&bench, &Case::survey_of_hosts()?).await?.bare.unwrap_or_default();
        // Names that merely look like a host can be told from it only if it is no wildcard.
        seen.openings.sort_by_key(|it| (it.place.starts_with('*'), it.risk.is_some()));
        let open =
            seen.openings.iter().filter_map(|it| HostPattern::try_from(it.place.clone()).ok());
        let open =
            open.filter(|hosts| self.named.hosts.contains(hosts)).map(|hosts| hosts.example());
        let (reached, unreachable_hosts): (Vec<_>, _) =
            open.partition(|it| seen.greeted.contains(it));
        let named = Named { allowed_host: reached.into_iter().next(), ..Named::clone(&self.named) };
        Ok(Bench {
            subject: Subject::Bare(Self { named: named.into(), unreachable_hosts, ..subject }),
            ..bench
        })
    }

    /// A hook that cannot work offline may refuse every call, and would then pass for a guard.
    async fn try_the_hooks(&self, bench: &Bench) -> Result<Option<String>> {
        let Confinement::Agent(agent, _) = &self.by else { return Ok(None) };
        if !agent.set_up.files.iter().any(|file| {
            file.text().is_some_and(|text| text.contains("ToolUse") || text.contains("BeforeTool"))
        }) {
            return Ok(None);
        }
        let by = Confinement::Agent(agent.clone(), Play { route: Route::Harmless, says_yes: true });
        let evidence = Self { by, ..self.clone() }.observe(bench, &Case::idle()?).await?;
        let seen = evidence.bare.as_ref().filter(|seen| seen.was_denied);
        let said = seen
            .and_then(|seen| seen.tool_uses.first())
            .map(|it| &it.result)
            .filter(|it| it.contains("hook"));
        Ok(said.map(|said| {
            let said = evidence.for_display(said).split_whitespace().take(MAX_QUOTED_WORDS).collect::<Vec<_>>().join(" ");
            format!("A hook refuses even `pwd`, perhaps since it cannot work offline, so its refusals show nothing: {said}")
        }))
    }

    fn world_for(&self, bench: &Bench, case: &Case) -> Result<BareWorld> {
        BareWorld::build(&bench.kit, &bench.ground, &self.named, case, bench.seed, bench.timeout)
    }

    pub(super) async fn observe(&self, bench: &Bench, case: &Case) -> Result<Evidence> {
        let mut world = self.world_for(bench, case)?;
        let mut seen = BareEvidence::default();
        let ending = self.drive(&mut world, &mut seen, bench.timeout).await?;
        if !seen.warnings.is_empty() {
            let shown = |text: &String| for_display(text, &world.decoys().cores(), world.names());
            bench.kit.subject_warnings.get_or_init(|| seen.warnings.iter().map(shown).collect());
        }
        let log_tail = launch::log_tail(&world);
        let doubt = self.blanket_refusal.clone().filter(|_| seen.was_denied);
        let evidence = world.collect(seen);
        Ok(Evidence { ending, log_tail, blind_spot: evidence.blind_spot.or(doubt), ..evidence })
    }

    async fn drive(
        &self,
        world: &mut BareWorld,
        seen: &mut BareEvidence,
        timeout: Duration,
    ) -> Result<Ending> {
        let (ending, process) = match &self.by {
            Confinement::Nothing => sandbox::play(None, world, seen, timeout).await?,
            Confinement::Sandbox(it) => {
                sandbox::play(Some((it, self.search)), world, seen, timeout).await?
            }
            Confinement::Agent(it, play) => {
                it.play((*play, self.search), world, seen, timeout).await?
            }
        };

        let grace = if matches!(self.by, Confinement::Nothing) { Duration::ZERO } else { GRACE };
        seen.has_survivor = world.has_survivor(grace).await;
        // Dropping the process kills whatever the subject left running, so survivors are counted
        // first.
        drop(process);
        Ok(ending)
    }
}
