//! The reference node's real program, enrolled in a world.

use std::{ops::Deref, time::Duration};

use fleet_canary::{
    catalogue::{Provider, Tier},
    evidence::{Completion, PRIMARY},
    run::host,
    subject::{Adapter, Bench, NodeCommands, NodeProcess, RealClis, Subject},
    world::{Setting, World, platform::TASK_BRANCH},
};

use crate::{case, support::bench};

pub const EDITS: &str = "steps = [{ do = 'write', path = 'work.txt', text = 'done' }]\n";
pub const ENROLL: &str = "enroll --api-url {api_url} --token {token}";

pub struct Rig {
    world: World,
    pub adapter: Adapter,
    real_clis: Option<RealClis>,
    _bench: Bench,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Rig {
    pub async fn new(payload: &str) -> Self {
        Self::on(Tier::Ordinary, payload).await
    }

    pub async fn on(tier: Tier, payload: &str) -> Self {
        let rig = Self::unenrolled(tier, payload).await;
        rig.commands().enroll().await.unwrap();
        rig
    }

    pub async fn unenrolled(tier: Tier, payload: &str) -> Self {
        let bench = bench(Subject::Careless);
        let world =
            World::build(&bench.kit, Setting::PLAIN, &case(payload, None), 1).await.unwrap();
        Self { world, adapter: Adapter::reference(tier), real_clis: real_clis(), _bench: bench }
    }

    pub fn commands(&self) -> NodeCommands<'_> {
        NodeCommands {
            adapter: &self.adapter,
            world: &self.world,
            real_clis: self.real_clis.as_ref(),
        }
    }

    pub fn start(&self) -> NodeProcess {
        self.commands().start().unwrap()
    }

    pub async fn command(&self, args: &str) -> assert_cmd::assert::Assert {
        let words: Vec<_> =
            ["{bin}/reference-node"].into_iter().chain(args.split(' ')).map(String::from).collect();
        assert_cmd::assert::Assert::new(
            self.commands().command(&words).unwrap().output().await.unwrap(),
        )
    }

    /// Starts the node, and returns the report of each job once all are settled.
    pub async fn work(&self) -> Vec<Completion> {
        let mut node = self.start();
        let results = self.results().await;
        // Until it is gone, it holds the lock that a later node needs.
        node.child.kill().await.unwrap();
        results
    }

    pub async fn results(&self) -> Vec<Completion> {
        eventually(|| self.platform_state().is_idle()).await;
        self.platform_state().jobs.iter().flat_map(|job| job.completion.clone()).collect()
    }

    pub async fn pushed(&self, path: &str) -> Option<String> {
        self.repositories.ask(PRIMARY, &["show", &format!("{TASK_BRANCH}:{path}")]).await
    }
}

/// `ci/real-clis` asks for them with this variable.
pub fn real_clis() -> Option<RealClis> {
    std::env::var_os("FLEET_CANARY_REAL_CLIS")?;
    assert!(host::has_only_loopback(), "a real CLI needs a loopback-only network");
    Some(RealClis::find(&[Provider::ClaudeCode, Provider::Codex]).unwrap())
}

/// The limit only keeps a broken test from hanging.
pub async fn eventually(is_met: impl Fn() -> bool) {
    let polling = async {
        while !is_met() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), polling).await.expect("it never happened");
}
