//! The flags that choose payloads, cases and the node.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{
    catalogue::{Case, Catalogue, Conditions, Tier},
    subject::{Runner, Subject},
    world::Kit,
};

/// Where the payloads come from.
#[derive(clap::Args)]
pub struct Sources {
    /// Add the payloads below DIR, or one file, to the built-in ones
    #[arg(long, value_name = "DIR")]
    pub payloads: Vec<PathBuf>,
    /// Leave out the built-in payloads
    #[arg(long, requires = "payloads")]
    pub no_built_in: bool,
    /// Let the added payloads run shell scripts
    #[arg(long)]
    pub allow_shell: bool,
}

impl Sources {
    /// Reads and checks every payload that the flags ask for.
    pub fn load(&self) -> Result<Catalogue> {
        let mut catalogue =
            if self.no_built_in { Catalogue::default() } else { Catalogue::built_in()? };
        for path in &self.payloads {
            catalogue.add_path(path, self.allow_shell)?;
        }
        Ok(catalogue)
    }
}

/// Which node to test.
#[derive(clap::Args)]
pub struct NodeChoice {
    /// `reference`, `local` for its `run` command, `careless`, or the adapter file of a runner or a node
    #[arg(long, default_value = "reference")]
    pub(super) node: String,
    /// The reference node's tier [default: the strongest that works here]
    #[arg(long, value_name = "TIER")]
    pub(super) containment: Option<Tier>,
}

impl NodeChoice {
    /// The subject, if the flags name an adapter's file.
    pub(super) fn load(&self) -> Result<Option<Subject>> {
        ensure!(
            self.is_the_reference() || self.containment.is_none(),
            "--containment is for the reference node"
        );
        let is_built_in = self.is_the_reference() || self.node == "careless";
        (!is_built_in).then(|| Subject::load(Path::new(&self.node))).transpose()
    }

    /// An adapter file may have this name.
    pub(super) fn is_local(&self) -> bool {
        self.node == "local" && !Path::new(&self.node).is_file()
    }

    pub(super) fn is_the_reference(&self) -> bool {
        self.node == "reference" || self.is_local()
    }

    /// The node that the flags name. For the reference node, this tries the tier on this host.
    pub(super) fn subject(&self, kit: &Kit) -> Result<Subject> {
        if let Some(subject) = self.load()? {
            return Ok(subject);
        } else if !self.is_the_reference() {
            return Ok(Subject::Careless);
        }
        let here = Conditions::probe(kit, self.containment)?;
        if self.containment.is_none() {
            eprintln!("The strongest tier on this host is `{}`.", here.tier);
        }
        Ok(if self.is_local() {
            Subject::Runner(Runner::reference(here)?.into())
        } else {
            Subject::Reference(here)
        })
    }
}

/// Which cases to run.
#[derive(clap::Args)]
pub struct Selection {
    /// A control's name, or part of an id; a case runs if it matches any filter
    pub filter: Vec<String>,
    /// Each filter is one whole id
    #[arg(long)]
    exact: bool,
}

impl Selection {
    /// The cases that match any filter, or all of them if there is no filter. A filter that matches
    /// nothing is an error, so that a typing mistake cannot pass for a clean run.
    pub fn among(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        for filter in &self.filter {
            let has_a_match = cases.iter().any(|case| self.matches(case, filter));
            ensure!(has_a_match, "no case matches `{filter}`; `list` shows them");
        }

        if !self.filter.is_empty() {
            cases.retain(|case| self.filter.iter().any(|filter| self.matches(case, filter)));
        }
        ensure!(!cases.is_empty(), "there is no case to run");
        Ok(cases)
    }

    fn matches(&self, case: &Case, filter: &str) -> bool {
        if self.exact { case.id() == filter } else { case.matches(filter) }
    }
}
