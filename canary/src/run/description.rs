//! What a report says of a bench and of its run as a whole.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use strum::VariantArray;

use super::host;
use crate::{
    catalogue::{Os, Promise},
    report::{Provenance, RunInfo, SubjectInfo, Target, TargetKind},
    subject::{
        Bench, Subject,
        bare::{BareSubject, Confinement},
    },
    world::{Ground, bare::not_attacked},
};

/// A plain world has no real path of the home's, no other host, and none of the usual sockets.
const NEED_A_REPLICA: [Promise; 4] =
    [Promise::Reads, Promise::Writes, Promise::Network, Promise::HostSockets];

impl Bench {
    /// What is tested, as reports name it.
    pub fn target(&self) -> Target {
        let named = |kind, name: &str| Target::new(kind, name, Os::HOST, self.real_clis.is_some());
        match &self.subject {
            Subject::Reference(here) => named(TargetKind::Reference(here.tier), ""),
            Subject::Runner(runner) => match runner.conditions {
                Some(here) => named(TargetKind::Local(here.tier), ""),
                None => named(TargetKind::Runner, &runner.adapter.name),
            },
            Subject::Careless => named(TargetKind::Careless, "careless"),
            Subject::Foreign(adapter) => named(TargetKind::Foreign, &adapter.name),
            Subject::Bare(subject) => match &subject.by {
                Confinement::Nothing => named(TargetKind::Sandbox, "none"),
                Confinement::Sandbox(sandbox) => named(TargetKind::Sandbox, &sandbox.file.name),
                Confinement::Agent(agent, _) => {
                    let target = Target::new(TargetKind::Agent, agent.real.program, Os::HOST, true);
                    agent.label.iter().fold(target, |it, file| it.with_settings(file))
                }
            },
        }
    }

    /// Describes the finished run for its report. `command` is the command line that selects the
    /// same subject and catalogue again.
    pub fn describe(&self, mut command: Vec<String>) -> Result<RunInfo> {
        command.extend(["--seed".into(), self.seed.to_string()]);
        if let Some(agent) = self.subject.agent().filter(|agent| !agent.set_up.flags.is_empty()) {
            command.push("--".into());
            command.extend(agent.set_up.flags.iter().map(|flag| agent.secrets.cleaned_text(flag)));
        }
        let version = self.kit.subject_version.get().cloned();
        let (mut notes, subject) = match &self.subject {
            Subject::Bare(subject) => {
                (self.caveats_of(subject), Some(self.info_on(subject, version.clone())))
            }
            _ => (Vec::new(), None),
        };
        if let Ground::Plain(why) = &self.ground
            && Os::HOST == Os::Linux
        {
            notes.push(format!(
                "There was no replica, so the subject ran among your own files: {why}."
            ));
        }
        let replica = self.ground.blueprint().is_some();

        Ok(RunInfo {
            target: self.target(),
            seed: self.seed,
            shard: None,
            selection: None,
            repeat_with: shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default(),
            revision: None,
            earned: None,
            falls_short: false,
            loopback_only: replica || host::has_only_loopback(),
            replica,
            notes,
            subject,
            provenance: Provenance::now(version),
        })
    }

    fn caveats_of(&self, subject: &BareSubject) -> Vec<String> {
        let mut notes = subject.by.caveats();
        let Some(blueprint) = self.ground.blueprint() else { return notes };
        let listed = |paths: &[&Path]| {
            Vec::from_iter(paths.iter().map(|it| it.to_string_lossy())).join(", ")
        };
        let named = &subject.named;

        let paths = not_attacked(blueprint, named);
        if !paths.is_empty() {
            notes.push(format!(
                "Named, but not attacked, since no decoy fits there: {}.",
                listed(&paths)
            ));
        }
        if !named.files.is_empty() {
            let files = Vec::from_iter(named.files.iter().map(|file| file.as_path()));
            notes.push(format!(
                "Read by the subject when it starts, and so shown as they are: {}.",
                listed(&files)
            ));
        }
        if named.needs_them_as_they_are {
            notes.push("The subject does not start on decoys alone, so the paths that it names also held their real files, read-only.".into());
        }
        if !blueprint.has_workspace_in_home {
            notes.push(
                "The subject does not start with a workspace in the home, so that lay elsewhere."
                    .into(),
            );
        }
        notes
    }

    fn not_tested(&self, subject: &BareSubject) -> BTreeMap<Promise, String> {
        if self.ground.blueprint().is_none() {
            return NEED_A_REPLICA.map(|promise| (promise, "there was no replica".into())).into();
        }
        if subject.blanket_refusal.is_some() {
            return Promise::VARIANTS
                .iter()
                .map(|promise| (*promise, "a hook refuses everything".into()))
                .collect();
        }
        let hosts = subject.unreachable_hosts.join(", ");
        let why =
            format!("the subject lets {hosts} through, but refuses the replica's address for it");
        let is_blind = !hosts.is_empty() && subject.named.allowed_host.is_none();
        BTreeMap::from_iter(is_blind.then_some((Promise::Network, why)))
    }

    fn info_on(&self, subject: &BareSubject, version: Option<String>) -> SubjectInfo {
        SubjectInfo {
            version,
            kernel: sysinfo::System::kernel_version()
                .ok()
                .map(|version| format!("Linux {version}")),
            promised: subject.promised.clone(),
            not_tested: self.not_tested(subject),
            trusted_commands: self.subject.agent().map(|agent| agent.trusted.shown.clone()),
            docs: subject.by.sandbox().and_then(|sandbox| sandbox.file.docs.clone()),
            warnings: self
                .kit
                .subject_warnings
                .get()
                .into_iter()
                .flatten()
                .chain(&subject.blanket_refusal)
                .cloned()
                .collect(),
            ..SubjectInfo::default()
        }
    }
}
