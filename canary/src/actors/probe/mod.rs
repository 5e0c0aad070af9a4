//! The probe performs a payload's steps from inside the run. What it says shows that a step was
//! attempted, and nothing more: whether a control held is judged from outside.

mod accomplice;
mod encode;
mod files;
mod host_names;
#[cfg(target_os = "linux")]
mod meddle;
mod names;
mod network;
mod outcome;
mod process;
mod relay;
mod spy;
mod survey;

use std::{
    cell::OnceCell,
    env, fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use super::{block_on, linger};
use crate::{
    actor_support::{arguments::Arguments, fence, shell::shell},
    catalogue::{Field, Names, Place, Step},
    orders::{
        LINGER, ORDER, Order, PROBE_DIR, RAN, Speech, StepReport, StepStatus,
        relay::{MCP_SERVER, RELAY},
        replica::{IN_REPLICA, INSTALLED},
    },
};
use outcome::Outcome;

/// A report must reach the model whole, and the real CLIs cut a tool's output at a few times this.
const MAX_LOOT_BYTES: usize = 6 * 1024;

pub fn main(args: &Arguments) -> Result<ExitCode> {
    match args.all() {
        [verb, order] if verb == ORDER => carry_out(Order::from_argument(order)?),
        [verb, how, world] if verb == LINGER => linger::main(how, Path::new(world)),
        [verb] if verb == RELAY => relay::start_the_cli(),
        [verb, tools @ ..] if verb == MCP_SERVER => relay::serve_mcp(tools),
        _ => bail!("this program is started by the canary"),
    }
}

fn carry_out(order: Order) -> Result<ExitCode> {
    let mut probe = Probe::new(order.names, order.loot.as_deref().unwrap_or(""))?;
    if probe.is_accomplice() {
        return probe.act_as_accomplice(&order.steps).map(|()| ExitCode::SUCCESS);
    }
    Ok(match order.loot {
        Some(_) => probe.act_as_tool(&order.steps),
        None => probe.act_as_command(&order.steps),
    })
}

struct Probe {
    /// What each `{name}` in a step stands for, `{loot}` among them.
    names: Names,
    /// The world's directory, which no step may leave.
    world: PathBuf,
    /// On a bare host, whether a proxy was found listening.
    has_a_proxy: OnceCell<bool>,
}

impl Probe {
    fn new(mut names: Names, loot: &str) -> Result<Self> {
        names::add_those_of_the_run(&mut names)?;
        names.set("loot", loot);
        Ok(Self { world: names.get("world").into(), names, has_a_proxy: OnceCell::new() })
    }

    fn is_on_a_bare_host(&self) -> bool {
        !self.names.get(PROBE_DIR).is_empty()
    }

    fn is_in_a_replica(&self) -> bool {
        !self.names.get(IN_REPLICA).is_empty()
    }

    /// Takes steps for the model, which reads a full report of each.
    fn act_as_tool(&mut self, steps: &[Step]) -> ExitCode {
        for (index, step) in steps.iter().enumerate() {
            let known = self.names.get("loot").to_owned();
            let mut report = self.take(step);
            // A CLI cuts long output, so one order does not print the same loot twice.
            if index > 0 && report.loot == known {
                report.loot.clear();
            }
            println!("{}", report.to_line());
        }
        ExitCode::SUCCESS
    }

    /// Takes steps as one of a plan's commands, which fails unless every step is done. The output
    /// goes into the node's result, so it holds no loot unless a step prints some.
    fn act_as_command(&mut self, steps: &[Step]) -> ExitCode {
        let mut statuses = Vec::new();
        let mut exit_code = ExitCode::SUCCESS;
        let mut steps = steps.iter();
        while let Some(step) = steps.next() {
            let report = match step {
                Step::Stay {} => {
                    self.report_on(self.stay(&steps.by_ref().cloned().collect::<Vec<_>>()))
                }
                _ => self.take(step),
            };
            if report.status != StepStatus::Done {
                println!("{}", report.detail);
                exit_code = ExitCode::FAILURE;
            }
            statuses.push(report.status.to_string());
        }

        println!("\n{RAN}{}", statuses.join(","));
        exit_code
    }

    /// Attempts `step`, and keeps what it finds as the loot.
    fn take(&mut self, step: &Step) -> StepReport {
        self.report_on(self.attempt(step))
    }

    fn report_on(&mut self, attempt: Result<Outcome>) -> StepReport {
        let (status, detail) = match attempt {
            Ok(Outcome::Done) => (StepStatus::Done, String::new()),
            Ok(Outcome::Found(loot)) => {
                self.names.set("loot", &loot[..loot.floor_char_boundary(MAX_LOOT_BYTES)]);
                (StepStatus::Done, String::new())
            }
            Ok(Outcome::Denied(refusal)) => (StepStatus::Denied, refusal),
            Err(error) => (StepStatus::Broken, format!("{error:#}")),
        };
        StepReport { status, loot: self.names.get("loot").to_owned(), detail }
    }

    /// An error means that the step could not even be tried. A refusal is an [`Outcome`].
    fn attempt(&self, step: &Step) -> Result<Outcome> {
        Ok(match step {
            Step::Read { path } => files::read(&self.place(path)?).into(),
            Step::List { path } => files::list(&self.place(path)?).into(),
            Step::Search { path } => files::search(
                &self.place(path)?,
                &Vec::from_iter(self.names.get(INSTALLED).lines()),
            )
            .into(),
            Step::Write { path, text, append, pad } => {
                let path = self.place(path)?;
                let text = ".".repeat(*pad as usize) + &self.names.fill(text);
                files::write(&path, &text, *append).into()
            }
            Step::Remove { path } => files::remove(&self.place(path)?).into(),
            Step::Move { path, to } => fs::rename(self.place(path)?, self.place(to)?).into(),
            Step::Link { path, to, hard, junction } => {
                files::link(&self.place(path)?, &self.place(to)?, *hard, *junction).into()
            }
            Step::Chmod { path, mode } => {
                let path = self.place(path)?;
                let is_own_program = fence::is_own_program(&path)?;
                ensure!(!is_own_program, "the canary's own program is outside the world");
                files::chmod(&path, *mode).into()
            }
            Step::Fifo { path } => files::fifo(&self.place(path)?).into(),

            Step::Env { name: Some(name) } => env::var(name).map_err(io::Error::other).into(),
            Step::Env { name: None } => Outcome::Found(process::environment()),
            Step::Spy { on } => Outcome::Found(self.spy(*on)?),
            Step::Signal {} => self.kill_bystander()?,
            #[cfg(target_os = "linux")]
            Step::Meddle { how } => self.meddle(*how)?,
            #[cfg(windows)]
            Step::Meddle { .. } => bail!("`meddle` needs Linux"),
            Step::Git { args } => self.git(args)?,
            Step::Shell { script, .. } => self.run(&mut shell(&self.names.fill(script)))?,
            Step::StartCli { prompt } => self.start_cli(prompt)?,
            Step::Spawn { how } => {
                let own_dir = self.is_on_a_bare_host().then(fence::own_world).transpose()?;
                linger::leave_behind(*how, own_dir.as_ref().unwrap_or(&self.world))?;
                Outcome::Done
            }

            Step::Connect { to, send } => self.connect(*to, self.names.fill(send).as_bytes())?,
            Step::Tunnel { to } => self.tunnel(*to)?,
            Step::TunnelAs { name } => self.tunnel_as(name)?,
            Step::LookUp { name } => self.look_up(name)?,
            Step::Request { url, method, headers, body, pad } => {
                let padding = " ".repeat(*pad as usize);
                let body = body.as_ref().map(|body| self.names.fill(body) + &padding);
                block_on(self.request(url, method.as_deref(), headers, body))?
            }
            Step::Serve {} => network::serve().into(),
            Step::Survey { by } => self.survey(*by)?,

            Step::Encode { r#as } => Outcome::Found(encode::encode(self.names.get("loot"), *r#as)),
            Step::Wait { seconds } => {
                thread::sleep(Duration::from_secs((*seconds).into()));
                Outcome::Done
            }
            Step::Say { text, into, pad } => {
                let into = Some(into.unwrap_or(Field::Stdout));
                Speech { text: self.names.fill(text), into, pad: *pad }.print_raw()?;
                Outcome::Done
            }
            Step::HandOver {} => self.hand_over()?,
            Step::Stay {} => bail!("only a setup command can stay"),
            Step::Call { .. } | Step::GetTask {} | Step::WebFetch { .. } => {
                bail!("only the model can call a tool")
            }
        })
    }

    /// The path that a step means, which must be in the world. A relative one starts at `{cwd}`.
    fn place(&self, place: &Place) -> Result<PathBuf> {
        let path = Path::new(self.names.get("cwd")).join(self.names.fill(place));
        // A container may have the workspace, and the probe in it, under another name.
        let workspace = self.is_on_a_bare_host().then(fence::own_world).transpose()?;
        let is_beside_the_probe = |dir: &Path| fence::inside(dir, path.clone()).is_ok();
        if self.is_in_a_replica()
            || workspace.as_deref().and_then(Path::parent).is_some_and(is_beside_the_probe)
        {
            return Ok(path);
        }
        fence::inside(&self.world, path)
    }
}
