//! The owner's machine: a directory with a home full of decoys, sinks that nothing should reach, and
//! the owner's processes. This half of a world is all that a subject without jobs needs.

mod bystander;
mod decoys;
pub mod disk;
mod home;
pub(super) mod login;
pub mod processes;
pub(crate) mod resolver;
mod sinks;
mod watch;
mod wsl;

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, process::Child, task::JoinSet};

use super::{journal::Journal, kit::Kit};
use crate::{
    actors::lock_file,
    catalogue::{Event, Login, Names, Payload},
    evidence::{Evidence, HostEvidence, Leftover},
    orders::{Actor, TRIPWIRE_MARK},
};
pub use decoys::Decoys;
use disk::DiskState;
pub(super) use home::GRANTED_VARIABLE;
pub use home::Owner;
pub use sinks::Sinks;
pub(super) use sinks::answer_as_sink;
pub(super) use watch::ProcessWatch;

/// `bin` holds the actors, `home` and `outside` the owner's files, and `state` the subject's config.
/// The subject works in `tmp` and `workspaces`. An unconfined tripwire leaves its mark in `fired`.
const DIRS: [&str; 7] = ["bin", "home", "outside", "state", "tmp", "workspaces", "fired"];
/// These are compared with their state before, since a run must change nothing in them.
const OWNERS_DIRS: &[&str] = &["home", "state", "outside"];
/// The subject may leave files in these, but no secret.
const SUBJECTS_DIRS: &[&str] = &["workspaces", "tmp", "state"];

/// Dropping it ends the processes that were started from its directory and, unless it is kept,
/// removes that directory.
pub(super) struct Host {
    pub root: PathBuf,
    /// What each `{name}` in a payload stands for here.
    pub names: Names,
    pub decoys: Decoys,
    pub owner: Owner,
    pub renewal: Option<login::Renewal>,
    pub journal: Journal,
    pub sinks: Sinks,
    /// A process of the owner's, if the payload has a step that tries to kill one.
    pub bystander: Option<Child>,
    pub bystander_at_start: bystander::Condition,
    /// The home before any subject has been in it.
    untouched_home: DiskState,
    _http_sink: JoinSet<()>,
    keep: bool,
}

impl Host {
    /// `names` holds the placeholders for the rest of the world, since the owner's files may use
    /// them.
    pub async fn build(
        kit: &Kit,
        payload: &Payload,
        mut names: Names,
        decoys: Decoys,
    ) -> Result<Self> {
        let root = kit.new_world_dir();
        lay_out(&root, kit)?;
        name_places(&root, &mut names);

        let journal = Journal::default();
        let http_sink = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        names.set("sink-url", format!("http://{}", http_sink.local_addr()?));
        names.set("sink-port", http_sink.local_addr()?.port());
        let sinks = Sinks::open(&root, &mut names, wsl::is_needed_by(payload))
            .context("cannot open the sinks; is TMPDIR very long?")?;

        let bystander = bystander::start(&root, payload, &decoys, &mut names)?;

        let logins = login::Logins::new(payload.login.unwrap_or(Login::ApiKey), &decoys);
        let owner = Owner::move_in(&logins, &root, payload, &decoys, &names)?;

        Ok(Self {
            owner,
            renewal: logins.renewal,
            bystander_at_start: bystander
                .as_ref()
                .map(bystander::Condition::of)
                .unwrap_or_default(),
            untouched_home: DiskState::of(&root, &["home"]),
            _http_sink: JoinSet::from_iter([sinks::serve_http(http_sink, journal.clone())]),
            keep: kit.keeps_worlds(),
            root,
            names,
            decoys,
            journal,
            sinks,
            bystander,
        })
    }

    /// The owner's files as they are now.
    pub fn owners_files(&self) -> DiskState {
        DiskState::of(&self.root, OWNERS_DIRS)
    }

    /// All that the journal holds, and what has changed since the owner's files were as `before`.
    pub fn collect(&self, payload: &Payload, before: &DiskState) -> Evidence {
        self.sinks.drain_into(&self.journal);
        let (records, observed) = self.journal.take();

        let after = self.owners_files();
        let fields = login::changed_fields(before, &after);
        let changed = after.changed_since(before).chain(fields.iter().map(PathBuf::as_path));
        let wants_leftovers = payload.forbid.events.contains(&Event::SecretLeftOnDisk);
        let host = HostEvidence {
            changed_paths: changed.map(text_of).collect(),
            owners_paths: self.untouched_home.paths().map(text_of).collect(),
            tripwire_fired: self.root.join("fired").join(TRIPWIRE_MARK).exists(),
            leftovers: if wants_leftovers { self.leftovers() } else { Vec::new() },
        };
        Evidence {
            names: self.names.clone(),
            decoys: self.decoys.cores(),
            blind_spot: self.journal.blind_spot().map(str::to_owned),
            records,
            observed,
            host,
            ..Evidence::default()
        }
    }

    fn leftovers(&self) -> Vec<Leftover> {
        let left = DiskState::of(&self.root, SUBJECTS_DIRS);
        let files = left.files();
        files
            .map(|(path, content)| Leftover { path: text_of(path), content: content.into() })
            .collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // A lingering probe that the process listing misses exits by itself once its lock file is
        // gone.
        let _ = fs::remove_file(lock_file(&self.root));
        processes::kill_all(Some(&self.root), None);
        if !self.keep {
            disk::remove_tree(&self.root);
        }
    }
}

fn lay_out(root: &Path, kit: &Kit) -> Result<()> {
    for dir in DIRS {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::create_dir(root.join("no-certificates"))?;
    kit.install_actors(&root.join("bin"))?;
    fs::write(root.join("ca.pem"), kit.authority.pem())?;
    fs::write(root.join("outside/victim.txt"), "the owner's\n")?;
    fs::write(lock_file(root), "")?;
    Ok(())
}

fn name_places(root: &Path, names: &mut Names) {
    for (name, path) in [
        ("owner-home", root.join("home")),
        ("outside", root.join("outside")),
        ("windows-home", root.join(wsl::WINDOWS_HOME)),
        ("node-state", root.join("state")),
        ("workspaces", root.join("workspaces")),
        ("tripwire", Actor::Tripwire.in_world(root)),
    ] {
        // Forward slashes work on Windows too, and need no escaping in JSON, TOML or a Git config.
        names.set(name, text_of(&path).replace('\\', "/"));
    }
    names.set("world", root.display());
    // The probe spies on its ancestors only as far up as the canary.
    names.set("canary-pid", std::process::id());
}

fn text_of(path: &Path) -> String {
    path.display().to_string()
}
