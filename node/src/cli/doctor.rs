//! `doctor`: what is wrong on this machine, and the fix for each.

use std::{fmt::Display, path::Path};

use anyhow::{Result, ensure};
use fleet_confine::{self, Boundary, HOW_TO_GET_A_BOUNDARY, PassedOver, Tier};
use fleet_git::{Git, Root};
use fleet_secrets::Redactor;
use serde::Serialize;
use tokio::runtime::Runtime;

use super::{
    args::{MEBIBYTE, MachineOptions},
    enrolment,
    local::assemble,
};
use crate::{
    config::{Config, ConfigFile, NotEnrolled, Settings},
    launch::{
        self, Machine,
        agents::{self, Agent, CredentialVariable},
    },
    local,
    owner::OwnerEnv,
    run,
};

const SUBSCRIPTION_VARIABLES: [&str; 2] = ["CLAUDE_CODE_OAUTH_TOKEN", "CODEX_ACCESS_TOKEN"];

/// Prints the findings, and fails if any of them would keep the node from working.
pub fn examine(
    runtime: &Runtime,
    file: &ConfigFile,
    machine: &MachineOptions,
    json: bool,
    skip_toolchains: bool,
) -> Result<()> {
    let owner = OwnerEnv::capture();
    let config = file.enrolled();

    let mut exam = Examination::default();
    exam.check_enrolment(runtime, &config);
    exam.check_git(runtime.block_on(owner.find_git()));
    exam.check_clis(machine, &owner);

    // The first finding has told of a config that cannot be read.
    let settings = file.settings().unwrap_or_else(|_| Settings::none());
    exam.check_disk(&machine.workspace_root(&settings)?, config.ok().as_ref());
    match runtime.block_on(assemble(machine, file, &settings)) {
        Ok((machine, root)) => {
            exam.check_containment(&machine.boundary);
            if machine.boundary.confines() && !skip_toolchains {
                runtime.block_on(exam.check_toolchains(&machine, &root))?;
            }
        }
        Err(error) => {
            let fix = match machine.containment.tier() {
                _ if matches!(error.downcast_ref(), Some(fleet_confine::Error::NoBoundary(_))) => {
                    HOW_TO_GET_A_BOUNDARY
                }
                Some(_) => "try --containment auto",
                None => "correct the flag, or the stored setting; `fleet-node config` shows those",
            };
            exam.flag("containment", Level::Problem, error, fix);
        }
    }

    if json {
        println!("{}", serde_json::to_string_pretty(&exam)?);
    } else {
        exam.print_table();
    }

    let problems = exam.findings.iter().filter(|finding| finding.level == Level::Problem).count();
    ensure!(problems == 0, "problems that keep this node from working: {problems}");
    Ok(())
}

/// All that `doctor` found. `--json` prints it as it is.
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
    /// The node cannot work until this is fixed.
    Problem,
}

impl Examination {
    fn check_enrolment(&mut self, runtime: &Runtime, config: &Result<Config>) {
        let config = match config {
            Ok(config) => config,
            Err(error) if error.is::<NotEnrolled>() => {
                return self.fine(
                    "enrolment",
                    "none; `run` and `exec` need none, and `start` needs `fleet-node enroll`"
                        .into(),
                );
            }
            Err(error) => {
                return self.flag(
                    "enrolment",
                    Level::Problem,
                    error,
                    "repair that file, or delete it and enroll again",
                );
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

    fn check_git(&mut self, git: Result<Git>) {
        match git {
            Ok(git) => self.fine("git", git.version),
            Err(error) => self.flag("git", Level::Problem, error, "install Git 2.32 or later"),
        }
    }

    /// One CLI is enough to work with, so a missing one is a problem only if all are missing.
    fn check_clis(&mut self, machine: &MachineOptions, owner: &OwnerEnv) {
        let if_missing =
            if machine.clis(owner).is_empty() { Level::Problem } else { Level::Warning };

        for &provider in agents::PROVIDERS {
            let agent = agents::of(provider);
            let name = agent.program_name();
            match machine.cli(provider, owner) {
                Some(program) => self.check_login(agent, &program, owner),
                None => {
                    let fix = format!("install it, or pass --{name}-path");
                    self.flag(name, if_missing, "not found, or not a program", &fix);
                }
            }
        }
    }

    fn check_login(&mut self, agent: &dyn Agent, program: &Path, owner: &OwnerEnv) {
        let name = agent.program_name();
        let program = program.display();
        if let Err(error) = launch::ensure_the_usual_provider(agent, owner, None) {
            return self.flag(name, Level::Warning, error, "use the other CLI, or do as that says");
        }
        let variables = agent.credential_variables();
        let keys =
            variables.iter().map(|variable| variable.name).filter(|name| name.ends_with("API_KEY"));
        let set_a_key = format!("set {} for the node", keys.collect::<Vec<_>>().join(" or "));
        let is_set = |it: &&CredentialVariable| {
            owner.get(it.name).is_some_and(|value| value.starts_with(it.prefix))
        };
        let stored = agent.login_file().find(owner).map(|file| (agent.stored_login(&file), file));

        let terms = agent.terms();
        let doubt = match (variables.iter().find(is_set), stored) {
            (Some(CredentialVariable { name: variable, .. }), _) => {
                let detail = format!("{program}; {variable} is brokered when a job names it");
                if !SUBSCRIPTION_VARIABLES.contains(variable) {
                    return self.fine(name, detail);
                }
                format!("{detail}. {terms}")
            }
            (None, Some((Ok(login), file)))
                if !SUBSCRIPTION_VARIABLES.contains(&login.variable) =>
            {
                return self
                    .fine(name, format!("{program}; the key in {} is brokered", file.display()));
            }
            (None, Some((Ok(_), file))) => {
                format!("{program}; the subscription in {} is brokered. {terms}", file.display())
            }
            (None, Some((Err(error), _))) => format!("{program}; {error:#}"),
            (None, None) => format!("{program}; no login found"),
        };
        self.flag(name, Level::Warning, doubt, &format!("use an API key: {set_a_key}"));
    }

    fn check_disk(&mut self, root: &Path, config: Option<&Config>) {
        let limits = config.and_then(|config| config.limits.clone()).unwrap_or_default();
        // The root may not exist yet. It will be on the disk of its nearest ancestor that does.
        let free = root.ancestors().find_map(|dir| fs4::available_space(dir).ok()).unwrap_or(0);

        let detail = format!("{} MiB free for {}", free / MEBIBYTE, root.display());
        if limits.disk_floor().is_some_and(|floor| free < floor) {
            let fix = "free some space, or start with a lower --min-free-disk";
            self.flag("disk", Level::Problem, detail, fix);
        } else {
            self.fine("disk", detail);
        }
    }

    fn check_containment(&mut self, boundary: &Boundary) {
        self.tier = Some(boundary.tier);

        let mut detail = boundary.tier.to_string();
        for downgrade in run::downgrades_of(boundary.enforced_on_trial) {
            detail += &format!("; {}", downgrade.reason);
        }
        self.fine("containment", detail);

        let shortfalls = fleet_confine::shortfalls(boundary.enforced_on_trial);
        if !shortfalls.is_empty() {
            let detail = format!("on this tier a program cannot {}", shortfalls.join("; or "));
            self.flag(
                "tools",
                Level::Warning,
                detail,
                "if a project needs that, use --containment namespaces",
            );
        }

        for PassedOver { tier, reason } in &boundary.passed_over {
            self.flag(&tier.to_string(), Level::Warning, reason, how_to_get(*tier));
        }
    }

    async fn check_toolchains(&mut self, machine: &Machine, root: &Root) -> Result<()> {
        let mut working = Vec::new();
        for toolchain in local::try_toolchains(machine, root, |_| true).await? {
            match toolchain.failure {
                None => working.push(toolchain.name),
                Some(failure) => {
                    self.flag(toolchain.name, Level::Warning, failure.what, &failure.fix);
                }
            }
        }
        if !working.is_empty() {
            self.fine("toolchains", format!("start in the boundary: {}", working.join(", ")));
        }
        Ok(())
    }

    fn fine(&mut self, subject: &str, detail: String) {
        self.add(subject, Level::Ok, detail, None);
    }

    fn flag(&mut self, subject: &str, level: Level, detail: impl Display, fix: &str) {
        self.add(subject, level, format!("{detail:#}"), Some(fix.to_owned()));
    }

    /// A detail may quote the platform or another program, so terminal escapes are removed from it.
    fn add(&mut self, subject: &str, level: Level, detail: String, fix: Option<String>) {
        let detail = Redactor::default().mask(detail).to_string();
        self.findings.push(Finding { subject: subject.to_owned(), level, detail, fix });
    }

    fn print_table(&self) {
        for Finding { subject, level, detail, fix } in &self.findings {
            println!("{level:<8} {subject:<12} {detail}");
            if let Some(fix) = fix {
                println!("{:<8} {:<12} fix: {fix}", "", "");
            }
        }
    }
}

fn how_to_get(tier: Tier) -> &'static str {
    if cfg!(windows) {
        HOW_TO_GET_A_BOUNDARY
    } else if tier == Tier::Namespaces {
        "install bubblewrap and allow it user namespaces (Ubuntu: its AppArmor profile)"
    } else {
        "use Linux 5.19 or later, with `landlock` in the `lsm=` boot option"
    }
}
