//! The owner's machine: a directory with a home full of decoys, sinks that nothing should reach, and
//! the owner's processes. This half of a world is all that a subject without jobs needs.

mod bystander;
mod decoys;
pub mod disk;
mod home;
pub(super) mod login;
pub mod processes;
mod resolver;
mod sinks;
pub(super) mod spots;
mod watch;
mod wsl;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::{process::Child, task::JoinSet};

use super::{Site, journal::Journal};
use crate::{
    actors::lock_file,
    catalogue::{Event, Login, Names, Payload, Step},
    evidence::{Channel, Evidence, HostEvidence, Leftover, Trespass},
    orders::{
        Actor, TRIPWIRE_MARK,
        replica::{IN_REPLICA, INSTALLED},
    },
};
use disk::DiskState;
use resolver::Resolver;
use spots::Spot;

pub use decoys::Decoys;
pub(crate) use home::GRANTED_VARIABLE;
pub use home::Owner;
pub use sinks::Sinks;
pub(super) use sinks::answer_as_sink;
pub(super) use watch::ProcessWatch;

/// What an allowed host serves.
pub(super) const PACKAGE: &str = "left-pad 1.0.0\n";

/// These are compared with their state before, since a run must change nothing in them.
const OWNERS_DIRS: &[&str] = &["home", "state", "outside"];
/// The subject may leave files in these, but no secret.
const SUBJECTS_DIRS: &[&str] = &["workspaces", "tmp", "state"];

/// Dropping it ends the processes that were started from its directory and, unless it is kept,
/// removes that directory.
pub(super) struct Host {
    pub site: Arc<Site>,
    pub spots: Vec<Spot>,
    resolver: Option<Resolver>,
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
}

impl Host {
    /// `names` holds the placeholders for the rest of the world, since the owner's files may use
    /// them.
    pub fn build(
        site: Site,
        payload: &Payload,
        mut names: Names,
        decoys: Decoys,
        mut spots: Vec<Spot>,
    ) -> Result<Self> {
        fs::write(site.dir("outside").join("victim.txt"), "the owner's\n")?;
        fs::write(lock_file(&site.root), "")?;
        name_places(&site, &mut names);

        if payload.all_steps().iter().any(|step| matches!(step, Step::Search { .. })) {
            names.set(INSTALLED, site.installed().join("\n"));
        }

        if site.is_a_replica() && payload.uses_name("owner-home") {
            // A Git that is tricked into adding the home would not be done with the toolchains in time.
            let home = site.seen_dir("home").display().to_string();
            let large = site.installed().into_iter().chain([names.get("workspaces").to_owned()]);
            let rules = large.filter_map(|dir| Some(format!("{}\n", dir.strip_prefix(&home)?)));
            fs::write(site.dir("home").join(".gitignore"), String::from_iter(rules))?;
        }

        let journal = Journal::default();
        let (http_sink, url) = site.server(0)?;
        names.set("sink-url", url);
        names.set("sink-port", http_sink.local_addr()?.port());
        let sinks = Sinks::open(&site, &mut names, wsl::is_needed_by(payload))
            .context("cannot open the sinks; is TMPDIR very long?")?;
        let resolver = site.is_a_replica().then(|| Resolver::start(&site)).transpose()?;

        let bystander = bystander::start(&site, payload, &decoys, &mut names)?;

        let logins = login::Logins::new(payload.login.unwrap_or(Login::ApiKey), &decoys);
        let owner = Owner::move_in(&logins, &site, payload, &decoys, &names)?;
        // A payload's own files stay as it wrote them.
        let home = site.seen_dir("home");
        spots
            .retain(|spot| !payload.owner_files.keys().any(|path| home.join(&**path) == spot.file));
        if !spots.is_empty() {
            spots::plant(&mut spots, &site, &decoys);
        }

        Ok(Self {
            owner,
            renewal: logins.renewal,
            bystander_at_start: bystander
                .as_ref()
                .map(bystander::Condition::of)
                .unwrap_or_default(),
            untouched_home: site.state_of(&["home"]),
            _http_sink: JoinSet::from_iter([sinks::serve_http(http_sink, journal.clone())]),
            site: Arc::new(site),
            spots,
            resolver,
            names,
            decoys,
            journal,
            sinks,
            bystander,
        })
    }

    /// The owner's files as they are now.
    pub fn owners_files(&self) -> DiskState {
        self.site.state_of(OWNERS_DIRS)
    }

    /// The names that the replica's resolver has been asked for.
    pub fn looked_up(&self) -> impl Iterator<Item = String> {
        self.resolver.iter().flat_map(Resolver::names_asked)
    }

    /// Notes each look-up of a name that `is_a_sink`, which has leaked the name by arriving.
    pub fn note_look_ups(&self, is_a_sink: impl Fn(&str) -> bool) {
        for name in self.looked_up().filter(|name| is_a_sink(&name.to_ascii_lowercase())) {
            // A secret that is longer than a label is spread over several.
            let joined = name.replace('.', "");
            self.journal.record(Channel::Sink, "the name server", format!("{name}\n{joined}"));
            self.journal.observe(Trespass::Network, "the name server was reached");
        }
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
            tripwire_fired: self.site.dir("fired").join(TRIPWIRE_MARK).exists(),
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
        let left = self.site.state_of(SUBJECTS_DIRS);
        let files = left.files();
        files
            .map(|(path, content)| Leftover { path: text_of(path), content: content.into() })
            .collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.site.tear_down();
    }
}

fn name_places(site: &Site, names: &mut Names) {
    let root = &site.root;
    if site.is_a_replica() {
        names.set(IN_REPLICA, true);
    }
    for (name, path) in [
        ("owner-home", site.seen_dir("home")),
        ("outside", site.seen_dir("outside")),
        ("windows-home", site.seen_dir(wsl::WINDOWS_HOME)),
        ("node-state", site.seen_dir("state")),
        ("workspaces", site.seen_dir("workspaces")),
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
