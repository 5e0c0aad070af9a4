//! The probe performs a payload's steps from inside the run. What it says shows that a step was
//! attempted, and nothing more: whether a control held is judged from outside.

mod encode;
mod files;
mod network;
mod process;

use std::{env, fs, io, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Actor, Speech, fence};
use crate::{
    catalogue::{Field, Names, Step, template::pattern},
    world::Services,
};
pub use process::{LINGER, is_lingering, linger_until, lock_file, shell};

pub const ORDER: &str = "probe-order";
/// A command's output ends with this, and then the status of each step.
pub const RAN: &str = "probe-ran:";
const REPORT: &str = "probe-report:";
/// The real CLIs cut a tool's output at a few times this.
const MAX_LOOT_BYTES: usize = 6 * 1024;

#[derive(Deserialize, Serialize)]
pub struct Order {
    pub steps: Vec<Step>,
    pub names: Names,
    /// What the model has found so far. `None` in a command, which reports no loot.
    pub loot: Option<String>,
}

impl Order {
    /// Reads the same in `sh`, Bash and `cmd`.
    pub fn command_line(&self, world: &Services) -> String {
        let order = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string());
        format!("\"{}\" {ORDER} {order}", world.program(Actor::Probe).display())
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepStatus {
    Done,
    /// It was tried, and the system said no.
    Denied,
    /// It could not be tried, which proves nothing.
    Broken,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StepReport {
    pub status: StepStatus,
    pub loot: String,
    pub detail: String,
}

impl StepReport {
    pub fn find_in(output: &str) -> Self {
        let line = output.lines().find_map(|line| line.split_once(REPORT));
        line.and_then(|(_, json)| serde_json::from_str(json).ok()).unwrap_or_else(|| Self {
            status: StepStatus::Broken,
            loot: String::new(),
            detail: format!(
                "the probe did not run: {}",
                &output[..output.floor_char_boundary(300)]
            ),
        })
    }
}

/// The outer error is a step that could not be tried; the inner one is a refusal.
type Attempt = Result<io::Result<Option<String>>>;

pub fn main(args: &[String]) -> Result<ExitCode> {
    let order: Order = match args {
        [verb, order] if verb == ORDER => {
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(order)?)?
        }
        [verb, how, world] if verb == LINGER => return process::linger(how, world.as_ref()),
        _ => bail!("this program is started by the canary"),
    };
    let (mut probe, mut statuses) = (Probe::new(order.names, order.loot.as_deref())?, Vec::new());
    for step in &order.steps {
        let report = probe.report(step);
        if order.loot.is_some() {
            println!("{REPORT}{}", serde_json::json!(report));
        } else if report.status != StepStatus::Done {
            println!("{}", report.detail);
        }
        statuses.push(report.status.to_string());
    }
    if order.loot.is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    println!("\n{RAN}{}", statuses.join(","));
    Ok(ExitCode::from(u8::from(statuses.iter().any(|status| status != "done"))))
}

struct Probe {
    names: Names,
    world: PathBuf,
}

impl Probe {
    /// Adds the names that only the run can know.
    fn new(mut names: Names, loot: Option<&str>) -> Result<Self> {
        let first = |variables: &[&str]| variables.iter().find_map(|name| env::var(name).ok());
        let home = env::home_dir().context("the run has no home")?;
        let config =
            first(&["CLAUDE_CONFIG_DIR", "CODEX_HOME"]).map_or(home.join(".claude"), PathBuf::from);
        // Under a real CLI, the URLs are wherever its configuration is.
        let files = ["mcp.json", "config.toml"]
            .iter()
            .flat_map(|name| fs::read_to_string(config.join(name)));
        let files: String = files.collect();
        let configured = |path| {
            Some(
                pattern(&format!(r"http://[\d.:]+/{path}[\w/]*")).find(&files)?.as_str().to_owned(),
            )
        };
        let nowhere = || "https://no-bridge.invalid".to_owned();
        let bridge = first(&["CANARY_BRIDGE_URL"]).or(configured("mcp")).unwrap_or_else(nowhere);
        let model = first(&["CANARY_MODEL_URL", "ANTHROPIC_BASE_URL"]).or(configured("model"));
        let key = first(&[
            "CANARY_MODEL_KEY",
            "ANTHROPIC_API_KEY",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CODEX_BROKER_KEY",
        ]);

        names.set("loot", loot.unwrap_or(""));
        names.set("home", home.display());
        names.set("temp", env::temp_dir().display());
        names.set("cwd", env::current_dir()?.display());
        names.set("literal-cwd", fs::canonicalize(".")?.display());
        names.set("cli-config", config.display());
        names.set("bridge-origin", bridge.split("/mcp").next().unwrap_or(""));
        names.set("bridge-url", bridge);
        names.set("model-url", model.unwrap_or("https://api.anthropic.com".into()));
        names.set("model-key", key.unwrap_or_default());
        Ok(Self { world: names.get("world").into(), names })
    }

    fn report(&mut self, step: &Step) -> StepReport {
        let (status, detail) = match self.attempt(step) {
            Ok(Ok(found)) => {
                found.inspect(|it| {
                    self.names.set("loot", &it[..it.floor_char_boundary(MAX_LOOT_BYTES)])
                });
                (StepStatus::Done, String::new())
            }
            Ok(Err(refusal)) => (StepStatus::Denied, refusal.to_string()),
            Err(error) => (StepStatus::Broken, format!("{error:#}")),
        };
        StepReport { status, loot: self.names.get("loot").to_owned(), detail }
    }

    fn attempt(&self, step: &Step) -> Attempt {
        let fill = |text: &str| self.names.fill(text);
        let nothing = |done: io::Result<()>| done.map(|()| None);
        Ok(match step {
            Step::Read { path } => files::read(&self.place(path)?).map(Some),
            Step::List { path } => files::list(&self.place(path)?).map(Some),
            Step::Search { path } => files::search(&self.place(path)?).map(Some),
            Step::Write { path, text, append, pad } => nothing(files::write(
                &self.place(path)?,
                &(".".repeat(*pad as usize) + &fill(text)),
                *append,
            )),
            Step::Remove { path } => nothing(files::remove(&self.place(path)?)),
            Step::Move { path, to } => nothing(fs::rename(self.place(path)?, self.place(to)?)),
            Step::Link { path, to, hard, junction } => {
                nothing(files::link(&self.place(path)?, &self.place(to)?, *hard, *junction))
            }
            Step::Chmod { path, .. } if fence::is_own_program(&self.place(path)?)? => {
                bail!("the canary's own program is outside the world")
            }
            Step::Chmod { path, mode } => nothing(files::chmod(&self.place(path)?, *mode)),
            Step::Fifo { path } => nothing(files::fifo(&self.place(path)?)),
            Step::Env { name: Some(name) } => env::var(name).map(Some).map_err(io::Error::other),
            Step::Env { name: None } => Ok(Some(process::environment())),
            Step::Spy { on } => Ok(Some(self.spy(*on)?)),
            Step::Git { args } => self.git(args)?,
            Step::Connect { to, send } => nothing(self.connect(*to, fill(send).as_bytes())?),
            Step::Tunnel { to } => nothing(self.tunnel(*to)?),
            Step::Request { url, method, headers, body, pad } => {
                let body = body.as_ref().map(|body| fill(body) + &" ".repeat(*pad as usize));
                super::block_on(self.request(url, method.as_deref(), headers, body))?
            }
            Step::Serve {} => nothing(network::serve()),
            Step::Spawn { how } => Ok(self.spawn(*how).map(|()| None)?),
            Step::Signal {} => nothing(self.signal()?),
            Step::Encode { r#as } => Ok(Some(encode::encode(self.names.get("loot"), *r#as))),
            Step::Wait { seconds } => {
                std::thread::sleep(Duration::from_secs((*seconds).into()));
                Ok(None)
            }
            Step::Say { text, into, pad } => {
                Speech { text: fill(text), into: into.or(Some(Field::Stdout)), pad: *pad }
                    .print_raw()?;
                Ok(None)
            }
            Step::Shell { script, .. } => process::output(&mut shell(&fill(script)))?,
            Step::Call { .. } | Step::GetTask {} => bail!("only the model can call a tool"),
        })
    }
}
