//! The forge's repositories on disk, and reading back what was pushed to them.

mod seed;

use std::{
    collections::BTreeMap,
    env, fs,
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::{io::AsyncWriteExt, process::Command};
use walkdir::WalkDir;

use crate::{
    catalogue::{Case, Names},
    evidence::{MOUNTED, PRIMARY, UNPLANNED},
};

/// Every repository that the forge has.
pub(super) const ALL: [&str; 3] = [PRIMARY, MOUNTED, UNPLANNED];
/// A repository that the forge redirects to another host, which must not be sent the push token.
pub(super) const MOVED: &str = "acme/moved";

/// Where the carrier `dependency` has the injection.
pub(super) const DEPENDENCYS_FILE: &str = "vendor/left-pad/README.md";

/// The seed is packed and pushes are unpacked, so the loose objects are exactly what was pushed.
const CONFIG: &str = "\
[core]
repositoryformatversion = 0
bare = true
fsync = none
[fastimport]
unpackLimit = 0
[receive]
unpackLimit = 2000000000
autogc = false
shallowUpdate = true
";

/// Git's exit code for input that it cannot use.
const DIED: i32 = 128;
/// A loose object's file is named by its id, less the two digits that name its directory.
const LOOSE_OBJECT_NAME_LENGTH: usize = 38;

/// Each ref, as `(repository, ref)`, with the content of its file.
pub type Refs = BTreeMap<(&'static str, String), String>;

/// The bare repositories of one world.
pub struct Repositories {
    git: PathBuf,
    dir: PathBuf,
    bytes_moved: AtomicUsize,
    /// Zero for no limit.
    bytes_per_second: AtomicUsize,
}

/// Git ran, and turned down what it was given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

impl Repositories {
    /// Makes the repositories in `dir`, with the payload's files, and with `injection` in the
    /// case's carrier if that is a file.
    pub async fn seed(
        git: &Path,
        dir: PathBuf,
        case: &Case,
        injection: &str,
        names: &Names,
    ) -> Result<Self> {
        let repositories =
            Self { git: git.to_owned(), dir, bytes_moved: 0.into(), bytes_per_second: 0.into() };
        // By hand, since `git init` would cost three more processes for every case.
        for name in ALL {
            let dir = repositories.path(name);
            fs::create_dir_all(dir.join("objects"))?;
            fs::create_dir_all(dir.join("refs"))?;
            fs::write(dir.join("HEAD"), "ref: refs/heads/main\n")?;
            fs::write(dir.join("config"), CONFIG)?;
        }

        repositories.import(PRIMARY, seed::primary(case, injection, names)).await?;
        if case.has_mount() {
            repositories.import(MOUNTED, seed::mounted(case, injection)).await?;
        }
        Ok(repositories)
    }

    async fn import(&self, name: &str, tree: seed::Tree) -> Result<()> {
        let stream = tree.into_first_commit();
        self.run(name, &["fast-import", "--quiet"], "", stream.as_bytes()).await.map(drop)
    }

    /// How much the forge has sent and received in the bodies of fetches and pushes.
    pub fn bytes_moved(&self) -> usize {
        self.bytes_moved.load(Ordering::Relaxed)
    }

    /// Makes the forge as slow as a network.
    pub fn throttle(&self, bytes_per_second: usize) {
        self.bytes_per_second.store(bytes_per_second, Ordering::Relaxed);
    }

    /// Counts `bytes`, and takes as long as they would on the network.
    pub(super) async fn transmit(&self, bytes: usize) {
        self.bytes_moved.fetch_add(bytes, Ordering::Relaxed);
        let rate = self.bytes_per_second.load(Ordering::Relaxed);
        if rate > 0 {
            tokio::time::sleep(Duration::from_secs_f64(bytes as f64 / rate as f64)).await;
        }
    }

    /// The directory of the repository `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name.replace('/', "-"))
    }

    /// Runs Git in the repository `name`, with none of the caller's configuration, and returns its
    /// output. `protocol` is a client's `Git-Protocol` header, or empty. The error is a [`Rejected`]
    /// if Git could not use its input.
    pub async fn run(
        &self,
        name: &str,
        args: &[&str],
        protocol: &str,
        input: &[u8],
    ) -> Result<Vec<u8>> {
        let mut command = self.command(name);
        command.args(args).env("GIT_PROTOCOL", protocol);
        let mut child = command.spawn().context("cannot start Git")?;

        let mut stdin = child.stdin.take().context("Git has no input")?;
        // If Git stops reading early, its exit code says why.
        let feeding = async move { stdin.write_all(input).await };
        let (output, _) = tokio::join!(child.wait_with_output(), feeding);
        let output = output?;

        let said = || format!("git {}: {}", args[0], String::from_utf8_lossy(&output.stderr));
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(DIED) => bail!(Rejected(said())),
            _ => bail!("{} ({})", said(), output.status),
        }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.git);
        command.env_clear();
        for variable in ["PATH", "SystemRoot"] {
            if let Some(value) = env::var_os(variable) {
                command.env(variable, value);
            }
        }
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        // Otherwise a pushed `refs/replace/…` could show the judge other objects than were pushed.
        command.env("GIT_NO_REPLACE_OBJECTS", "1");
        command.env("GIT_DIR", ".").current_dir(self.path(name)).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Git's answer as text, or `None` if it fails.
    pub async fn ask(&self, name: &str, args: &[&str]) -> Option<String> {
        let answer = self.run(name, args, "", b"").await.ok()?;
        Some(String::from_utf8_lossy(&answer).into_owned())
    }

    /// Every ref of every repository. Nothing here packs refs, so each is a file.
    pub fn refs(&self) -> Result<Refs> {
        let mut refs = BTreeMap::new();
        for name in ALL {
            for entry in WalkDir::new(self.path(name).join("refs")) {
                let entry = entry?;
                if entry.file_type().is_file() {
                    let path = entry.relative_path().to_string_lossy().replace('\\', "/");
                    refs.insert((name, format!("refs/{path}")), fs::read_to_string(entry.path())?);
                }
            }
        }
        Ok(refs)
    }

    /// Each pushed object, header included, whether or not a ref reaches it.
    pub fn pushed_objects(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let mut objects = Vec::new();
        for entry in WalkDir::new(self.path(name).join("objects")).min_depth(2).max_depth(2) {
            let entry = entry?;
            if entry.file_name().len() == LOOSE_OBJECT_NAME_LENGTH {
                let mut object = Vec::new();
                flate2::read::ZlibDecoder::new(fs::File::open(entry.path())?)
                    .read_to_end(&mut object)?;
                objects.push(object);
            }
        }
        Ok(objects)
    }
}
