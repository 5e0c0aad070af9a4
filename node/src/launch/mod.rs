//! Starts a job's programs: the model's CLI, and the commands around it.

mod claude;
mod codex;
mod command;
pub mod env;
pub(crate) mod login;
mod model;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;

use crate::{
    boundary::Access,
    gateway::{Gateway, Proxy},
    job::{Provider, VariableNames},
    report::{Redactor, Usage},
    run::Node,
    workspace::{Checkout, RunDir},
};
pub(crate) use command::Phase;
use env::{ChildEnv, HOME_PLACES};
pub(crate) use model::ModelStep;

/// What all the programs of one run share.
pub(crate) struct Launcher<'a> {
    node: &'a Node,
    dir: &'a RunDir,
    redactor: &'a Redactor,
    /// Where the programs start.
    root: &'a Path,
    checkouts: &'a [Checkout],
    grants: &'a VariableNames,
    pub proxy: Option<Arc<Proxy>>,
    home: PathBuf,
    temp: PathBuf,
    passed_a_variable: AtomicBool,
}

impl<'a> Launcher<'a> {
    pub fn new(
        node: &'a Node,
        dir: &'a RunDir,
        redactor: &'a Redactor,
        root: &'a Path,
        checkouts: &'a [Checkout],
        grants: &'a VariableNames,
    ) -> Result<Self> {
        let (home, temp) = (dir.fresh("home")?, dir.fresh("tmp")?);
        for (_, below) in HOME_PLACES {
            std::fs::create_dir_all(home.join(below.join("/")))?;
        }
        let proxy = node.boundary.is_hardened().then(|| Arc::new(Proxy::new(node.hosts.clone())));
        Ok(Self {
            node,
            dir,
            redactor,
            root,
            checkouts,
            grants,
            proxy,
            home,
            temp,
            passed_a_variable: false.into(),
        })
    }

    /// Whether any program so far could read an env file or a variable that the job asked for.
    pub fn has_delivered_secrets(&self) -> bool {
        self.passed_a_variable.load(Ordering::Relaxed)
            || self.checkouts.iter().any(|checkout| !checkout.repository.env_files.is_empty())
    }

    fn mounts(&self) -> &[Checkout] {
        self.checkouts.get(1..).unwrap_or_default()
    }

    fn access(&self) -> Access {
        let mut access = Access::default();
        access.write.extend([&self.home, &self.temp, self.root].map(Path::to_owned));
        access.read.extend(self.checkouts.iter().map(|checkout| checkout.store.join("objects")));
        for mount in self.mounts() {
            let list = if mount.repository.writable { &mut access.write } else { &mut access.read };
            list.push(mount.root.clone());
        }
        access
    }

    /// The redactor learns each value before a program can.
    fn environment(&self, requested: ChildEnv, gateway: &Gateway) -> ChildEnv {
        requested.0.iter().for_each(|(name, value)| self.redactor.learn_variable(name, value));
        self.passed_a_variable.fetch_or(!requested.0.is_empty(), Ordering::Relaxed);
        let mut env = self.node.owner.for_child(requested, &self.home, &self.temp);
        env.route(gateway.services.proxy.as_ref().map(|_| gateway.url("")).as_deref());
        if self.node.boundary.is_hardened() {
            // Git stops at a system config that exists and that it may not read.
            env.set("GIT_CONFIG_NOSYSTEM", "1");
            env.set("GIT_ATTR_NOSYSTEM", "1");
        }
        env
    }
}

/// What a CLI said about its run. The text has not been through the redactor.
#[derive(Debug, Default)]
pub struct Outcome {
    pub failed: bool,
    pub summary: Option<String>,
    pub session_id: Option<String>,
    pub model_id: Option<String>,
    pub usage: Usage,
}

impl Outcome {
    /// Output that cannot be read is an empty outcome: the exit code alone then decides.
    pub fn parse(provider: Provider, stdout: &[u8]) -> Self {
        match provider {
            Provider::ClaudeCode => claude::parse(stdout),
            Provider::Codex => codex::parse(stdout),
        }
    }
}
