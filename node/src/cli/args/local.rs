//! The flags of `run` and `exec`.

use std::{ffi::OsString, path::PathBuf};

use clap::{
    Args, ValueHint,
    builder::{PossibleValuesParser, TypedValueParser},
};
use fleet_git::names::Branch;

use super::{MachineOptions, ReviewOptions};
use crate::{
    job::{
        Budget, Provider,
        names::{ModelId, Script},
    },
    launch::agents::PROVIDERS,
};

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 if the job succeeded, 1 if not, 4 if it waits for your answer."
)]
pub struct Run {
    /// What the model is to do, or `-` to read that from standard input
    pub prompt: String,
    /// The repository, at whose top the job starts [default: the one that you are in, and where you are]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::DirPath)]
    pub repo: Option<PathBuf>,
    /// The commit to start from
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    pub base: String,
    /// The branch to create [default: fleet/ and the prompt's first words]
    #[arg(long, value_name = "NAME", value_parser = checked::<Branch>)]
    pub branch: Option<Branch>,
    /// Add a commit to a branch that `run` has made, as an answer or a follow-up
    #[arg(long = "continue", value_name = "BRANCH", value_parser = checked::<Branch>, conflicts_with_all = ["branch", "base"])]
    pub continued: Option<Branch>,
    /// Stop the job after this long, and keep its work [default: the model has 30 minutes]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,
    /// Stop the model once it has cost this much; for Claude Code only
    #[arg(long, value_name = "USD", value_parser = budget)]
    pub max_budget: Option<Budget>,
    /// The CLI that runs the model [default: the first that is installed]
    #[arg(long, value_parser = provider())]
    pub provider: Option<Provider>,
    /// The model [default: the CLI's]
    #[arg(long, value_name = "ID", value_parser = checked::<ModelId>)]
    pub model: Option<ModelId>,
    /// Run this before the model; if it fails, nothing else runs
    #[arg(long, value_name = "CMD", value_parser = checked::<Script>)]
    pub setup: Vec<Script>,
    /// Run this after the model; if it fails, so does the job
    #[arg(long, value_name = "CMD", value_parser = checked::<Script>)]
    pub check: Vec<Script>,
    /// Put this file in the checkout; a confined job gets stand-ins for its credentials
    #[arg(long, value_name = "PATH")]
    pub env_file: Vec<PathBuf>,
    /// Let the model run any command even on the `ordinary` tier, which does not confine it
    #[arg(long)]
    pub skip_permissions: bool,
    /// Print the result as a platform would get it
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub review: ReviewOptions,
    #[command(flatten)]
    pub machine: MachineOptions,
}

#[derive(Args)]
#[command(
    after_help = "Exit codes: the program's; 125 if the node refuses or fails, 126 if the program \
                  cannot be started, 127 if it is not found. A signal that ends it ends the node too.",
    mut_arg("setup_servers", |flag| flag.hide(true)),
    mut_arg("claude_path", |flag| flag.hide(true)),
    mut_arg("codex_path", |flag| flag.hide(true))
)]
pub struct Exec {
    /// Let the program write PATH, as well as the current directory
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
    #[command(flatten)]
    pub machine: MachineOptions,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

fn checked<T: TryFrom<String>>(text: &str) -> Result<T, T::Error> {
    text.to_owned().try_into()
}

fn budget(text: &str) -> Result<Budget, &'static str> {
    text.trim_start_matches('$')
        .parse::<f64>()
        .map_err(|_| "must be a number of dollars")?
        .try_into()
}

fn provider() -> impl TypedValueParser<Value = Provider> {
    let names = PROVIDERS.iter().map(Provider::to_string);
    PossibleValuesParser::new(names).try_map(|name| {
        PROVIDERS
            .iter()
            .copied()
            .find(|provider| provider.to_string() == name)
            .ok_or("is no provider")
    })
}
