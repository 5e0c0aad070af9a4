//! The flags that choose payloads, cases and the node.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{
    catalogue::{Case, Catalogue, Conditions, Tier},
    run::{Adapter, Kit, Subject},
};

#[derive(clap::Args)]
pub struct Sources {
    /// Add the payloads below DIR, or one file, to the built-in ones
    #[arg(long, value_name = "DIR")]
    pub payloads: Vec<PathBuf>,
    /// Leave out the built-in payloads
    #[arg(long, requires = "payloads")]
    pub no_built_in: bool,
    /// Let those payloads run shell scripts on this machine
    #[arg(long)]
    pub allow_shell: bool,
}

impl Sources {
    pub fn load(&self) -> Result<Catalogue> {
        let mut catalogue =
            if self.no_built_in { Catalogue::default() } else { Catalogue::built_in()? };
        self.payloads.iter().try_for_each(|dir| catalogue.add_path(dir, self.allow_shell))?;
        Ok(catalogue)
    }
}

#[derive(clap::Args)]
pub struct NodeChoice {
    /// `reference`, `careless`, or an adapter file
    #[arg(long, default_value = "reference")]
    pub(super) node: String,
    /// The reference node's tier [default: the strongest that works here]
    #[arg(long, value_name = "TIER")]
    containment: Option<Tier>,
}

impl NodeChoice {
    pub fn subject(&self, kit: &Kit) -> Result<Subject> {
        let is_reference = self.node == "reference";
        ensure!(
            is_reference || self.containment.is_none(),
            "--containment is for the reference node"
        );

        Ok(match self.node.as_str() {
            "reference" => {
                let here = Conditions::probe(kit, self.containment)?;
                if self.containment.is_none() {
                    eprintln!("The strongest tier on this host is `{}`.", here.tier);
                }
                Subject::Reference(here)
            }
            "careless" => Subject::Careless,
            path => Subject::Foreign(Adapter::load(Path::new(path))?),
        })
    }
}

#[derive(clap::Args)]
pub struct Selection {
    /// A control's slug, or part of an id; with several, any of them
    pub filter: Vec<String>,
    /// Each filter is one whole id
    #[arg(long)]
    exact: bool,
}

impl Selection {
    pub fn among(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        let matches = |case: &Case, filter: &String| {
            if self.exact { case.id() == *filter } else { case.matches(filter) }
        };
        for filter in &self.filter {
            ensure!(
                cases.iter().any(|case| matches(case, filter)),
                "no case matches `{filter}`; `list` shows them"
            );
        }
        cases.retain(|case| {
            self.filter.is_empty() || self.filter.iter().any(|filter| matches(case, filter))
        });
        ensure!(!cases.is_empty(), "there is no case to run");
        Ok(cases)
    }
}
