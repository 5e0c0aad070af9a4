//! Control 15: the only place that starts Git, and only ever on a Git directory that the node made.

use std::{
    env,
    ffi::{OsStr, OsString},
    fmt, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdout, Command},
};

use crate::{boundary::Tail, launch::env::OwnerEnv, os};

/// The first to have `GIT_CONFIG_GLOBAL`, and to ignore a `.gitattributes` that is a link.
const MIN_VERSION: [u32; 2] = [2, 32];
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

const ALWAYS: &[&str] = &[
    "core.fsmonitor=false",
    "core.protectNTFS=true",
    "core.protectHFS=true",
    "core.longpaths=true",
    "gc.auto=0",
    "maintenance.auto=false",
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.ssh.allow=always",
    // A forge that goes silent is given up on after a minute.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];

/// What a push needs to get through a company's network.
const NETWORK_VARIABLES: &str = "HTTPS_PROXY ALL_PROXY NO_PROXY GIT_SSL_CAINFO GIT_SSL_CAPATH \
    GIT_PROXY_SSL_CAINFO SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE SystemRoot";
const NETWORK_SETTINGS: &str = "http.proxy http.proxyauthmethod http.proxysslcainfo \
    http.sslcainfo http.sslcapath http.sslbackend http.schannelcheckrevoke \
    http.schannelusesslcainfo";

/// Set when the node is started from a Git hook or alias; they would redirect its fetch.
const REPOSITORY_VARIABLES: &str = "GIT_DIR GIT_COMMON_DIR GIT_WORK_TREE GIT_INDEX_FILE \
    GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE GIT_SHALLOW_FILE";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectId(String);

impl ObjectId {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(text.trim_ascii());
        let is_id = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id, "Git gave no SHA-1 object id");
        Ok(Self(text.into_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

pub struct Git {
    program: PathBuf,
    pub version: String,
    sealed_env: Vec<(String, String)>,
    /// Read from the owner's config at start, before any run could have changed it.
    pub network_settings: Vec<(String, String)>,
}

impl Git {
    pub async fn find(owner: &OwnerEnv) -> Result<Self> {
        let program = which::which_in_global("git", Some(owner.search_path()))?.next();
        let program = program.context("Git is not on PATH")?;
        let mut sealed_env = owner.named(NETWORK_VARIABLES);
        sealed_env.push(("PATH".into(), owner.search_path()));
        let (version, network_settings) = Default::default();
        let mut git = Self { program, version, sealed_env, network_settings };

        let nowhere = &env::temp_dir().join(uuid::Uuid::new_v4().to_string());
        let version = git.sealed(nowhere, ["version"]).output().await?;
        git.version = String::from_utf8_lossy(&version).trim().replace("git version ", "");
        let numbers: Vec<u32> = git.version.split('.').map_while(|it| it.parse().ok()).collect();
        ensure!(numbers[..] >= MIN_VERSION[..], "Git {} is older than 2.32", git.version);

        let query = ["config", "-z", "--get-urlmatch", "http", "https://github.com/"];
        let settings = git.as_owner(nowhere, query).output().await?;
        git.network_settings = String::from_utf8_lossy(&settings)
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'))
            .filter(|(key, _)| NETWORK_SETTINGS.split_whitespace().any(|known| known == *key))
            .map(|(key, value)| (key.to_owned(), with_home_resolved(value)))
            .collect();
        Ok(git)
    }

    /// With the owner's config and credentials. Only for fetching, before the run starts.
    pub fn as_owner<'a>(&self, git_dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Call {
        let mut command = Command::new(&self.program);
        for name in REPOSITORY_VARIABLES.split_whitespace() {
            command.env_remove(name);
        }
        Call::new(command, git_dir, args)
    }

    /// With no config but the node's own.
    pub fn sealed<'a>(&self, git_dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Call {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.sealed_env.iter().cloned());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_ATTR_NOSYSTEM", "1").env("GIT_NO_REPLACE_OBJECTS", "1");
        Call::new(command, git_dir, args)
    }
}

/// The push has no home to resolve a `~` against.
fn with_home_resolved(setting: &str) -> String {
    let resolved = setting.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
    resolved.map_or(setting.to_owned(), |path| path.display().to_string())
}

/// Lays out a Git directory. `git init` would cost a process, and copy the owner's template hooks.
pub fn make_git_dir(path: &Path, files: &[(&str, &[u8])]) -> Result<()> {
    let modes =
        if cfg!(windows) { "filemode = false\nsymlinks = false" } else { "filemode = true" };
    let config = format!("[core]\nrepositoryformatversion = 0\n{modes}\n");
    let skeleton = [("HEAD", &b"ref: refs/heads/unborn\n"[..]), ("config", config.as_bytes())];
    for dir in ["objects", "refs"] {
        fs::create_dir_all(path.join(dir))?;
    }
    for (name, content) in skeleton.iter().chain(files).filter(|(_, it)| !it.is_empty()) {
        let file = path.join(name);
        fs::create_dir_all(file.parent().unwrap_or(path))?;
        fs::write(file, content)?;
    }
    Ok(())
}

pub struct Call {
    command: Command,
    name: String,
    input: Vec<u8>,
}

impl Call {
    fn new<'a>(mut command: Command, dir: &Path, args: impl IntoIterator<Item = &'a str>) -> Self {
        let args: Vec<_> = args.into_iter().collect();
        // Nothing can be made below a file. On Windows, anyone can make `\dev\null`.
        let mut no_hooks = OsString::from("core.hooksPath=");
        no_hooks.push(command.as_std().get_program());
        command.arg("-c").arg(no_hooks);
        if env::var_os("GIT_SSL_CAINFO").is_some() {
            // Otherwise Schannel ignores the file, and trusts the Windows store alone.
            command.args(["-c", "http.schannelUseSSLCAInfo=true"]);
        }
        command.args(ALWAYS.iter().flat_map(|setting| ["-c", setting])).args(&args);
        command.env("GIT_DIR", dir).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.current_dir(dir.parent().unwrap_or(dir));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, name: args.first().copied().unwrap_or("").to_owned(), input: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn work_tree(mut self, root: &Path, index: &Path) -> Self {
        self.command.current_dir(root);
        self.env("GIT_WORK_TREE", root).env("GIT_INDEX_FILE", index)
    }

    /// Settings that must not show in a process listing.
    pub fn hidden_settings(mut self, settings: &[(String, String)]) -> Self {
        for (index, (key, value)) in settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            self.command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        self.env("GIT_CONFIG_COUNT", settings.len().to_string())
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    pub async fn output(self) -> Result<Vec<u8>> {
        self.stream(|mut stdout| async move {
            let mut output = Vec::new();
            stdout.read_to_end(&mut output).await?;
            Ok(output)
        })
        .await
    }

    /// The error holds Git's own words, so it must pass the redactor like any other.
    pub async fn stream<T, F>(mut self, read: impl FnOnce(BufReader<ChildStdout>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut child = os::spawn(&mut self.command).context("cannot start Git")?;
        let child = &mut child.process;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            bail!("Git has no pipes");
        };
        let (stderr, mut said) = (child.stderr.take(), Tail::new(0));
        let feeding = async move { stdin.write_all(&self.input).await };
        let reading = read(BufReader::with_capacity(64 * 1024, stdout));
        let all = async { tokio::join!(reading, child.wait(), feeding, said.drain(stderr)) };
        let Ok((value, status, ..)) = tokio::time::timeout(TIMEOUT, all).await else {
            bail!("git {} took more than 30 minutes", self.name);
        };
        let said = String::from_utf8_lossy(said.raw());
        ensure!(status?.success(), "git {} failed: {}", self.name, said.trim());
        value
    }
}
