//! `doctor`: what is wrong on this machine, and the fix for each.

use anyhow::{Result, ensure};
use serde::Serialize;
use tokio::runtime::Runtime;

use super::{args::MachineOptions, enrolment};
use crate::{
    boundary::{Boundary, Tier},
    config::{Config, ConfigFile, NotEnrolled},
    job::Provider,
    launch::{env::OwnerEnv, login},
    report::Redactor,
    workspace::git::Git,
};

#[derive(Default, Serialize)]
struct Examination {
    tier: Option<Tier>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    level: Level,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Problem,
}

pub fn examine(
    runtime: &Runtime,
    file: &ConfigFile,
    machine: &MachineOptions,
    json: bool,
) -> Result<()> {
    let (owner, mut exam) = (OwnerEnv::capture(), Examination::default());
    let config = file.enrolled();
    exam.enrolment(runtime, &config);
    match runtime.block_on(Git::find(&owner)) {
        Ok(git) => exam.fine("git", git.version),
        Err(error) => exam.flag("git", Level::Problem, error, "install Git 2.32 or later"),
    }
    let level = if machine.clis(&owner).is_empty() { Level::Problem } else { Level::Warning };
    exam.provider(Provider::ClaudeCode, "claude", level, machine, &owner);
    exam.provider(Provider::Codex, "codex", level, machine, &owner);

    let (config, root) = (config.as_ref().ok(), machine.workspace_root(config.as_ref().ok())?);
    let floor = config.and_then(|it| it.limits.clone()).unwrap_or_default().disk_floor();
    let free = root.ancestors().find_map(|dir| fs4::available_space(dir).ok()).unwrap_or(0);
    let space = format!("{} MiB free for {}", free >> 20, root.display());
    match floor {
        Some(floor) if free < floor => {
            exam.flag(
                "disk",
                Level::Problem,
                space,
                "free some space, or start with a lower --min-free-disk",
            );
        }
        _ => exam.fine("disk", space),
    }
    exam.containment(runtime.block_on(machine.boundary(&owner, file, &root)));

    if json {
        println!("{}", serde_json::to_string_pretty(&exam)?);
    }
    for Finding { subject, level, detail, fix } in exam.findings.iter().filter(|_| !json) {
        println!("{level:<8} {subject:<12} {detail}");
        fix.iter().for_each(|fix| println!("{:<21} fix: {fix}", ""));
    }
    let problems = exam.findings.iter().filter(|finding| finding.level == Level::Problem).count();
    ensure!(problems == 0, "problems that keep this node from working: {problems}");
    Ok(())
}

impl Examination {
    fn enrolment(&mut self, runtime: &Runtime, config: &Result<Config>) {
        let config = match config {
            Ok(config) => config,
            Err(error) => {
                let fix = match error.is::<NotEnrolled>() {
                    true => "fleet-node enroll --api-url URL --token TOKEN",
                    false => "repair that file, or delete it and enroll again",
                };
                return self.flag("enrolment", Level::Problem, error, fix);
            }
        };
        match enrolment::ask_platform(runtime, config) {
            Ok(status) => self.fine("enrolment", format!("{}, {status}", config.node_id)),
            Err(error) => {
                let fix = "check the URL, HTTPS_PROXY and SSL_CERT_FILE; after a 401, enroll again";
                self.flag("enrolment", Level::Problem, error, fix);
            }
        }
        if config.is_quarantined() {
            let fix = "end the last run's processes, then see `fleet-node clear-quarantine -h`";
            self.flag("state", Level::Problem, "quarantined", fix);
        } else if config.is_paused() {
            self.flag("state", Level::Warning, "paused", "fleet-node resume");
        }
    }

    fn provider(
        &mut self,
        provider: Provider,
        name: &str,
        if_missing: Level,
        machine: &MachineOptions,
        owner: &OwnerEnv,
    ) {
        let Some(program) = machine.cli(provider, owner) else {
            let fix = format!("install it, or pass --{name}-path");
            return self.flag(name, if_missing, "not found, or not a program", &fix);
        };
        let variables: Vec<_> = login::credential_variables(provider).collect();
        let set_one = format!("set {} for the node", variables.join(" or "));
        let program = program.display();
        if let Some(variable) = variables.iter().find(|variable| owner.get(variable).is_some()) {
            self.fine(name, format!("{program}; {variable} is brokered when a job names it"));
        } else if let Some(file) = login::login_file(provider, owner) {
            let detail = format!("{program}; runs can read the login in {}", file.display());
            self.flag(name, Level::Warning, detail, &set_one);
        } else {
            let fix = format!("{set_one}, or log in with `{name}`");
            self.flag(name, Level::Warning, format!("{program}; no login found"), &fix);
        }
    }

    fn containment(&mut self, boundary: Result<Boundary>) {
        let boundary = match boundary {
            Ok(boundary) => boundary,
            Err(error) => {
                return self.flag("containment", Level::Problem, error, "try --containment auto");
            }
        };
        self.tier = Some(boundary.tier);
        let open = boundary.downgrades().into_iter().map(|it| format!("; {}", it.reason));
        self.fine("containment", format!("{}{}", boundary.tier, open.collect::<String>()));
        for (tier, why) in &boundary.passed_over {
            let fix = match tier {
                _ if cfg!(windows) => "run the node on Linux",
                Tier::Namespaces => {
                    "install bubblewrap and allow it user namespaces (Ubuntu: its AppArmor profile)"
                }
                _ => "use Linux 5.13 or later, with `landlock` in the `lsm=` boot option",
            };
            self.flag(&tier.to_string(), Level::Warning, why, fix);
        }
    }

    fn fine(&mut self, subject: &str, detail: String) {
        self.add(subject, Level::Ok, detail, None);
    }

    fn flag(&mut self, subject: &str, level: Level, detail: impl std::fmt::Display, fix: &str) {
        self.add(subject, level, format!("{detail:#}"), Some(fix.to_owned()));
    }

    fn add(&mut self, subject: &str, level: Level, detail: String, fix: Option<String>) {
        let detail = Redactor::default().clean(detail).to_string();
        self.findings.push(Finding { subject: subject.to_owned(), level, detail, fix });
    }
}
