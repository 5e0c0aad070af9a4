//! One Git command, with the settings that hold for every command that the node runs.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use fleet_confine::{Tail, os};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdout, Command},
};

use super::ConfigEntry;
use crate::{Error, Result};

pub const TIMEOUT: Duration = Duration::from_mins(30);
/// A list of about two million files. A few crafted trees can list without end.
pub const MAX_OUTPUT_BYTES: u64 = 256 * 1024 * 1024;
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// These are given on the command line, where they overrule even the owner's config.
const ALWAYS: &[&str] = &[
    // A file system monitor is a program that Git would start. Before 2.35.2, so is one named `false`.
    "core.fsmonitor=",
    // No file may have a name that another system would open as `.git`.
    "core.protectNTFS=true",
    "core.protectHFS=true",
    // Git for Windows otherwise refuses a path of more than 260 characters.
    "core.longpaths=true",
    // Nothing goes on in the background after the command has ended.
    "gc.auto=0",
    "maintenance.auto=false",
    // A pack is one file, and needs no further process to unpack it.
    "fastimport.unpackLimit=0",
    // `clone-url`: the plan's URL has been checked already. This also keeps Git itself from a
    // local path or a remote helper.
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.ssh.allow=always",
    // A forge that goes silent is given up on after a minute.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];

/// A Git command that has not been started yet.
pub struct Call {
    command: Command,
    /// Such as `fetch`, for errors.
    pub(super) name: String,
    pub(super) git_dir: PathBuf,
    input: Vec<u8>,
    /// It may start the owner's SSH or credential helper, which must not ask on the node's terminal.
    pub(super) may_prompt: bool,
}

impl Call {
    pub(super) fn new<'a>(
        mut command: Command,
        git_dir: &Path,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        // Hooks are looked for below Git's own program, since nothing can be made below a file. The
        // usual `/dev/null` will not do: on Windows, anyone can make a directory `\dev\null`.
        let mut no_hooks = OsString::from("core.hooksPath=");
        no_hooks.push(command.as_std().get_program());
        command.arg("-c").arg(no_hooks);

        if env::var_os("GIT_SSL_CAINFO").is_some() {
            // Otherwise Schannel ignores the file, and trusts the Windows store alone.
            command.args(["-c", "http.schannelUseSSLCAInfo=true"]);
        }
        for setting in ALWAYS {
            command.args(["-c", setting]);
        }

        let args: Vec<_> = args.into_iter().collect();
        command.args(&args);
        command.env("GIT_DIR", git_dir).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.current_dir(git_dir.parent().unwrap_or(git_dir));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let name = args.first().copied().unwrap_or_default().to_owned();
        Self { command, name, git_dir: git_dir.to_owned(), input: Vec::new(), may_prompt: false }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Has the command work on the files in `root`, with `index` as its index.
    pub fn work_tree(mut self, root: &Path, index: &Path) -> Self {
        self.command.current_dir(root);
        self.env("GIT_WORK_TREE", root).env("GIT_INDEX_FILE", index)
    }

    /// Has Git look for its repository, as it does for a person who is in `dir`.
    pub(super) fn discovering_from(mut self, dir: &Path) -> Self {
        self.command.env_remove("GIT_DIR").current_dir(dir);
        self
    }

    /// Passes settings in the environment, where they do not show in a process listing.
    pub fn hidden_settings(mut self, settings: &[ConfigEntry]) -> Self {
        for (index, ConfigEntry { key, value }) in settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            self.command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        self.env("GIT_CONFIG_COUNT", settings.len().to_string())
    }

    /// What the command reads on its standard input.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Like [`input`](Self::input), but reads from a file, for an input too large to hold in
    /// memory.
    pub fn input_from(mut self, file: fs::File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Runs the command, and returns all that it printed.
    pub async fn output(self) -> Result<Vec<u8>> {
        self.stream(|stdout| async move {
            let mut output = Vec::new();
            match stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await? as u64 {
                MAX_OUTPUT_BYTES => Err(Error::UnreadableOutput("output, which is over 256 MiB")),
                _ => Ok(output),
            }
        })
        .await
    }

    /// Like [`output`](Self::output), for a search that exits with 1 if it finds nothing.
    pub async fn findings(self) -> Result<Vec<u8>> {
        match self.output().await {
            Err(Error::GitFailed { code: Some(1), .. }) => Ok(Vec::new()),
            other => other,
        }
    }

    /// Like [`output`](Self::output), but writes to a new file, for an output too large to hold in
    /// memory.
    pub async fn output_to(self, path: &Path) -> Result<()> {
        let mut file = tokio::fs::File::create(path).await?;
        self.stream(|mut stdout| async move {
            tokio::io::copy_buf(&mut stdout, &mut file).await?;
            Ok(file.flush().await?)
        })
        .await
    }

    /// Runs the command, and has `read` take its output as it comes.
    ///
    /// The error holds Git's own words, so it must pass the redactor like any other.
    pub async fn stream<T, F>(self, read: impl FnOnce(BufReader<ChildStdout>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Self { mut command, name, input, may_prompt, .. } = self;
        let mut child =
            os::spawn_tethered(&mut command, may_prompt).map_err(Error::GitNotStarted)?;
        let git = &mut child.process;
        let stdin = git.stdin.take();
        let stdout = git.stdout.take().expect("`Call::new` asks for a pipe");
        let stderr = git.stderr.take();

        // All three pipes are served at once, because Git stops when any of them is full.
        let mut complaints = Tail::default();
        let feeding = async move { stdin?.write_all(&input).await.ok() };
        let reading = read(BufReader::with_capacity(READ_BUFFER_BYTES, stdout));
        let running =
            async { tokio::join!(reading, git.wait(), feeding, complaints.drain(stderr)) };
        let Ok((value, status, ..)) = tokio::time::timeout(TIMEOUT, running).await else {
            return Err(Error::GitTimedOut { command: name });
        };

        // Git is broken off if its output cannot be taken, and then that is the cause.
        let status = status?;
        if !status.success()
            && (value.is_ok() || !complaints.raw().is_empty() && status.code().is_some())
        {
            let stderr = String::from_utf8_lossy(complaints.raw()).trim().to_owned();
            return Err(Error::GitFailed { command: name, stderr, code: status.code() });
        }
        value
    }
}
