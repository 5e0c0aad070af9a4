//! The flags about what a branch does next, and the `kept` command.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use fleet_git::{Held, Review, Rule, SensitiveKind};
use strum::VariantArray;

use crate::config::Allowed;

#[derive(Args)]
pub struct ReviewOptions {
    #[command(flatten)]
    holds: Holds,
    /// Treat the paths that match GLOB as of this kind too
    #[arg(long, value_name = "KIND=GLOB")]
    sensitive: Vec<Rule>,
}

#[derive(Args)]
pub struct Holds {
    /// Work that changes a file which acts waits for `kept release`. Hold every change of this kind
    /// too; `none` holds nothing but the kinds named after it
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = kinds())]
    pub hold: Vec<String>,
}

impl ReviewOptions {
    /// What is `stored`, and then the flags.
    pub fn review(&self, stored: &Allowed) -> Result<Review> {
        Ok(Review::new(
            held_by(stored.hold.iter().chain(&self.holds.hold))?,
            self.sensitive.clone(),
        ))
    }
}

/// What the values of `--hold` come to, in their order.
pub fn held_by<'a>(values: impl IntoIterator<Item = &'a String>) -> Result<Held> {
    let mut held = Held::default();
    for value in values {
        match value.to_ascii_lowercase().as_str() {
            "none" => held = Held { kinds: [].into(), what_acts: false },
            "all" => held.kinds.extend(SensitiveKind::VARIANTS),
            kind => held.kinds.extend([kind.parse::<SensitiveKind>().ok().with_context(|| {
                format!("the config is not valid: hold: `{kind}` is not a kind, `all` or `none`")
            })?]),
        }
    }
    Ok(held)
}

fn kinds() -> impl TypedValueParser<Value = String> {
    let kinds = SensitiveKind::VARIANTS.iter().map(SensitiveKind::to_string);
    PossibleValuesParser::new(kinds.chain(["all".into(), "none".into()]))
        .map(|it| it.to_lowercase())
}

#[derive(Args)]
pub struct Kept {
    #[command(subcommand)]
    pub action: Option<KeptAction>,
    /// Where the node keeps its work, if `start` or `run` is told so too
    #[arg(long, value_name = "PATH", global = true, env = "EVER_WORKS_NODE_WORKSPACE_ROOT")]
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
    /// Delete the work
    Drop { id: String },
    /// Approve exactly these changes, and make the branch of a `run`; a fleet's task pushes them at its next attempt
    Release { id: String },
}
