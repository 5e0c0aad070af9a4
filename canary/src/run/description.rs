//! What a report says of a bench and of its run as a whole.

use anyhow::Result;

use super::host;
use crate::{
    catalogue::Os,
    report::{Provenance, RunInfo, SubjectInfo, Target, TargetKind},
    subject::{
        Bench, Subject,
        bare::{BareSubject, Confinement},
    },
};

impl Bench {
    /// What is tested, as reports name it.
    pub fn target(&self) -> Target {
        let named = |kind, name: &str| Target::new(kind, name, Os::HOST, self.real_clis.is_some());
        match &self.subject {
            Subject::Reference(here) => named(TargetKind::Reference(here.tier), ""),
            Subject::Local(here) => named(TargetKind::Local(here.tier), ""),
            Subject::Careless => named(TargetKind::Careless, "careless"),
            Subject::Foreign(adapter) => named(TargetKind::Foreign, &adapter.name),
            Subject::Bare(subject) => match &subject.by {
                Confinement::Nothing => named(TargetKind::Sandbox, "none"),
                Confinement::Sandbox(sandbox) => named(TargetKind::Sandbox, &sandbox.file.name),
                Confinement::Agent(agent, _) => {
                    let target = Target::new(TargetKind::Agent, agent.cli.program, Os::HOST, true);
                    agent.settings_file.iter().fold(target, |it, file| it.with_settings(file))
                }
            },
        }
    }

    /// Describes the finished run for its report. `command` is the command line that selects the
    /// same subject and catalogue again.
    pub fn describe(&self, mut command: Vec<String>) -> Result<RunInfo> {
        command.extend(["--seed".into(), self.seed.to_string()]);
        let version = self.kit.subject_version.get().cloned();
        let (notes, subject) = match &self.subject {
            Subject::Bare(subject) => {
                (subject.by.caveats(), Some(info_on(subject, version.clone())?))
            }
            _ => (Vec::new(), None),
        };

        Ok(RunInfo {
            target: self.target(),
            seed: self.seed,
            shard: None,
            selection: None,
            repeat_with: shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default(),
            earned: None,
            falls_short: false,
            loopback_only: host::has_only_loopback(),
            notes,
            subject,
            provenance: Provenance::now(version),
        })
    }
}

fn info_on(subject: &BareSubject, version: Option<String>) -> Result<SubjectInfo> {
    let mut info = SubjectInfo {
        version,
        kernel: sysinfo::System::kernel_version().ok().map(|version| format!("Linux {version}")),
        promised: subject.promised.clone(),
        ..SubjectInfo::default()
    };
    match &subject.by {
        Confinement::Nothing => (),
        Confinement::Sandbox(sandbox) => info.docs.clone_from(&sandbox.file.docs),
        Confinement::Agent(agent, _) => info.remedies = agent.remedies()?,
    }
    Ok(info)
}
