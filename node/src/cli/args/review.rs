//! The flags about what a branch does next, and the `kept` command.

use std::path::PathBuf;

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use fleet_git::{Review, Rule, SensitiveKind};
use strum::VariantArray;

#[derive(Args)]
pub struct ReviewOptions {
    /// Do not push work that changes a file of this kind until `kept release` approves it
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = kinds())]
    hold: Vec<&'static [SensitiveKind]>,
    /// Treat the paths that match GLOB as of this kind too
    #[arg(long, value_name = "KIND=GLOB")]
    sensitive: Vec<Rule>,
}

impl ReviewOptions {
    pub fn review(&self) -> Review {
        Review::new(self.hold.concat().into_iter().collect(), self.sensitive.clone())
    }
}

fn kinds() -> impl TypedValueParser<Value = &'static [SensitiveKind]> {
    let all = SensitiveKind::VARIANTS;
    let names = all.iter().map(SensitiveKind::to_string).chain(["all".to_owned()]);
    PossibleValuesParser::new(names).map(move |name| {
        let one = all.iter().find(|kind| name.parse() == Ok(**kind));
        one.map_or(all, std::slice::from_ref)
    })
}

#[derive(Args)]
pub struct Kept {
    #[command(subcommand)]
    pub action: Option<KeptAction>,
    /// Where the node keeps its work, if `start` or `run` is told so too
    #[arg(long, value_name = "PATH", global = true)]
    pub workspace_root: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum KeptAction {
    /// Print the patch, and why it is held
    Show {
        id: String,
        /// Only the patch, byte for byte, for `git apply`
        #[arg(long)]
        raw: bool,
    },
    /// Delete the patch
    Drop { id: String },
    /// Approve exactly these changes, so that the task's next attempt pushes them
    Release { id: String },
}
