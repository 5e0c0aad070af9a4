//! `git-hooks`: the only place that starts Git, and only ever on a Git directory that the node
//! made, or that the owner named.

mod call;
mod network;
mod programs;

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;
use uuid::Uuid;

use crate::{Error, Result};

pub use call::{Call, MAX_OUTPUT_BYTES, TIMEOUT};
pub use programs::{LIST_PROGRAMS, programs_off};

/// The first Git version to support `GIT_CONFIG_GLOBAL`, and to ignore a `.gitattributes` that is a
/// link.
const MIN_VERSION: [u32; 2] = [2, 32];
const SHA1_HEX_DIGITS: usize = 40;
const SHA256_HEX_DIGITS: usize = 64;

/// With these, Git's memory does not grow with the size of a file or a pack.
const IN_PIECES: [&str; 2] = ["core.packedGitWindowSize=8m", "core.packedGitLimit=24m"];
const STREAM_LARGE_FILES: &str = "core.bigFileThreshold=8m";
/// Files that are streamed go into one pack. Each of the others takes a block and an inode.
const STREAM_ALL_FILES: &str = "core.bigFileThreshold=0";

/// The owner's variables that a push needs to get through a corporate network.
const NETWORK_VARIABLES: &[&str] = &[
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_PROXY_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "SystemRoot",
];
/// The variables without which Git may not start.
const TO_START: [&str; 2] = ["PATH", "SystemRoot"];
/// The owner's Git settings that a push needs to get through a corporate network.
const NETWORK_SETTINGS: &[&str] = &[
    "http.proxy",
    "http.proxyauthmethod",
    "http.proxysslcainfo",
    "http.sslcainfo",
    "http.sslcapath",
    "http.sslbackend",
    "http.schannelcheckrevoke",
    "http.schannelusesslcainfo",
];

/// These are set if the node was started from a Git hook or alias, and would redirect its fetch.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
];

/// The variables that make Git ignore all configuration outside its Git directory.
const NO_OTHER_CONFIG: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
];

/// The machine's Git program.
#[derive(Clone)]
pub struct Git {
    pub program: PathBuf,
    pub version: String,
    /// The only variables of the owner's that a [`sealed`](Self::sealed) call gets.
    sealed_env: Vec<(String, String)>,
    /// Read from the owner's config at start, before any run could have changed it.
    pub network_settings: Vec<ConfigEntry>,
    /// Switches off the hooks that the owner's own config defines.
    owners_hooks_off: Vec<ConfigEntry>,
    streaming: &'static str,
}

/// One entry of Git's configuration.
#[derive(Clone)]
pub struct ConfigEntry {
    pub key: String,
    pub value: String,
}

impl ConfigEntry {
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: value.into() }
    }
}

impl Git {
    /// Finds Git on `search_path`, and fails if it is too old. `variables` gives those of the owner's
    /// variables that have one of the names passed to it.
    pub async fn find(
        search_path: String,
        variables: impl Fn(&[&str]) -> Vec<(String, String)>,
    ) -> Result<Self> {
        let found =
            which::which_in_global("git", Some(&search_path)).ok().and_then(|mut all| all.next());
        let program = found.ok_or(Error::NoGit)?;
        let mut sealed_env = variables(NETWORK_VARIABLES);
        sealed_env.push(("PATH".into(), search_path));
        let mut git = Self::at(program, sealed_env);

        // A Git directory that does not exist keeps Git from looking for a repository around it.
        let nowhere = env::temp_dir().join(Uuid::new_v4().to_string());
        git.version = git.read_version(&nowhere).await?;
        let (network, hooks) = tokio::join!(
            git.read_network_settings(&nowhere),
            programs_off(git.as_owner(&nowhere, LIST_PROGRAMS))
        );
        (git.network_settings, git.owners_hooks_off) = (network?, hooks);
        git.owners_hooks_off.retain(|entry| entry.key.starts_with("hook."));
        Ok(git)
    }

    /// The Git of a process that was given [`variables_to_start`](Self::variables_to_start).
    pub(crate) fn for_staging(program: &Path, is_short_of_room: bool) -> Self {
        let variables =
            TO_START.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
        let streaming = if is_short_of_room { STREAM_ALL_FILES } else { STREAM_LARGE_FILES };
        Self { streaming, ..Self::at(program.to_owned(), variables.collect()) }
    }

    pub(crate) fn variables_to_start(&self) -> impl Iterator<Item = (String, String)> {
        let is_needed = |name: &str| TO_START.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.sealed_env.iter().filter(move |(name, _)| is_needed(name)).cloned()
    }

    fn at(program: PathBuf, sealed_env: Vec<(String, String)>) -> Self {
        Self {
            program,
            version: String::new(),
            sealed_env,
            network_settings: Vec::new(),
            owners_hooks_off: Vec::new(),
            streaming: STREAM_LARGE_FILES,
        }
    }

    /// A call with the owner's config and credentials. Only for fetching, before the run starts.
    pub fn as_owner<'a>(&self, git_dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Call {
        let mut command = Command::new(&self.program);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        for ConfigEntry { key, value } in &self.owners_hooks_off {
            command.args(["-c", &format!("{key}={value}")]);
        }
        let mut call = Call::new(command, git_dir, args);
        call.may_prompt = true;
        call
    }

    /// Like [`as_owner`](Self::as_owner), on whichever repository contains `dir`. Only for
    /// read-only commands, before the run starts.
    pub fn as_owner_in<'a>(&self, dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Call {
        // Without this, even `status` rewrites the index.
        self.as_owner(dir, args).discovering_from(dir).env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// A call with no config but the node's own.
    pub fn sealed<'a>(&self, git_dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Call {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.sealed_env.iter().cloned());
        command.envs(NO_OTHER_CONFIG);
        for setting in IN_PIECES.into_iter().chain([self.streaming]) {
            command.args(["-c", setting]);
        }
        Call::new(command, git_dir, args)
    }

    async fn read_version(&self, git_dir: &Path) -> Result<String> {
        let printed = self.sealed(git_dir, ["version"]).output().await?;
        let version = String::from_utf8_lossy(&printed).trim().replace("git version ", "");

        let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
        if numbers[..] < MIN_VERSION[..] {
            return Err(Error::GitTooOld(version));
        }
        Ok(version)
    }

    async fn read_network_settings(&self, git_dir: &Path) -> Result<Vec<ConfigEntry>> {
        let query = ["config", "-z", "--get-urlmatch", "http", "https://github.com/"];
        let listing = self.as_owner(git_dir, query).output().await?;
        Ok(String::from_utf8_lossy(&listing)
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
            .filter(|(key, _)| NETWORK_SETTINGS.contains(key))
            .map(|(key, value)| ConfigEntry {
                key: key.to_owned(),
                value: with_home_resolved(value),
            })
            .collect())
    }
}

/// A sealed call has no home to resolve a `~` against.
fn with_home_resolved(value: &str) -> String {
    match (value.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => value.to_owned(),
    }
}

/// The hash that a repository names its objects by.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    pub fn of(id: &str) -> Self {
        if id.len() == SHA256_HEX_DIGITS { Self::Sha256 } else { Self::Sha1 }
    }

    /// `text` is a bundle's heading, or Git's complaint that a forge has the other format.
    pub fn named_in(text: &str) -> Self {
        let names_sha256 =
            ["object-format=sha256", "server sha256"].iter().any(|it| text.contains(it));
        if names_sha256 { Self::Sha256 } else { Self::Sha1 }
    }
}

/// Lays out a Git directory, with each of `files` that has any content. `git init` would cost a
/// process, and copy the owner's template hooks.
pub fn make_git_dir(
    path: &Path,
    format: ObjectFormat,
    files: &[(&str, &[u8])],
) -> std::io::Result<()> {
    for dir in ["objects", "refs"] {
        fs::create_dir_all(path.join(dir))?;
    }

    let modes =
        if cfg!(windows) { "filemode = false\nsymlinks = false" } else { "filemode = true" };
    let version = match format {
        ObjectFormat::Sha1 => "0",
        ObjectFormat::Sha256 => "1\n[extensions]\nobjectformat = sha256",
    };
    // Its objects go with the run, and so need not outlast a power cut.
    let config = format!("[core]\nfsync = none\n{modes}\nrepositoryformatversion = {version}\n");
    let skeleton = [("HEAD", &b"ref: refs/heads/unborn\n"[..]), ("config", config.as_bytes())];

    for (name, content) in skeleton.iter().chain(files) {
        if !content.is_empty() {
            let file = path.join(name);
            fs::create_dir_all(file.parent().unwrap_or(path))?;
            fs::write(file, content)?;
        }
    }
    Ok(())
}

/// The id of a commit, tree or blob. It is safe as an argument, since it holds only hex digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct ObjectId(String);

impl ObjectId {
    /// Reads an id as Git prints it.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = text.trim_ascii();
        let is_id = [SHA1_HEX_DIGITS, SHA256_HEX_DIGITS].contains(&text.len())
            && text.iter().all(u8::is_ascii_hexdigit);
        is_id.then(|| Self(String::from_utf8_lossy(text).into_owned())).ok_or(Error::NotAnObjectId)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
