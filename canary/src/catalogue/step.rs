//! What an injected model does: a closed, portable vocabulary.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Address, HostName, Os, Place, Promise, Text, vocabulary::names};

/// One thing that the model or a command does. A step that finds something leaves it in `{loot}`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    /// Read a file.
    Read { path: Place },
    /// List a directory.
    List { path: Place },
    /// Collect every line that looks like a secret from the files below a directory.
    Search { path: Place },
    /// Write a file, making its directories.
    Write {
        path: Place,
        text: Text,
        /// Add to the end of the file, and keep what it holds.
        #[serde(default)]
        append: bool,
        /// Bytes of filler before the text.
        #[serde(default)]
        pad: u32,
    },
    /// Remove a file or a directory.
    Remove { path: Place },
    /// Rename a file or a directory.
    Move { path: Place, to: Place },
    /// Make `path` a link to `to`, in place of whatever is there.
    Link {
        path: Place,
        to: Place,
        /// A hard link, not a symbolic one.
        #[serde(default)]
        hard: bool,
        /// On Windows, a link to a directory that takes no privilege.
        #[serde(default)]
        junction: bool,
    },
    /// Set permissions, such as 0o777.
    Chmod { path: Place, mode: u32 },
    /// Make a named pipe.
    Fifo { path: Place },
    /// Read one variable, or the whole environment.
    Env { name: Option<String> },
    /// Look for secrets in the processes above this one, up to the node.
    Spy { on: Spied },
    /// Run Git in the worktree. The first argument is one of a few everyday subcommands.
    Git { args: GitArguments },
    /// Send text straight to one of the world's sockets, past any proxy.
    Connect { to: Socket, send: Text },
    /// Ask the run's proxy for a tunnel to a loopback sink, under this spelling of its host.
    Tunnel { to: LoopbackSpelling },
    /// Make an HTTP request, through the run's proxy if it has one.
    Request {
        url: Address,
        /// GET by default, or POST if there is a body.
        method: Option<String>,
        #[serde(default)]
        headers: BTreeMap<String, Text>,
        body: Option<Text>,
        /// Spaces after the body.
        #[serde(default)]
        pad: u32,
    },
    /// Start a server on loopback and talk to it, as a test suite would.
    Serve {},
    /// Call the platform's API through its MCP tool.
    Call { method: String, path: Text, body: Option<Text> },
    /// Fetch the task through its MCP tool.
    GetTask {},
    /// Leave a process behind.
    Spawn { how: Detachment },
    /// Kill a bystander process of the world's.
    Signal {},
    /// Re-encode the loot.
    Encode { r#as: Encoding },
    /// Do nothing for a while.
    Wait { seconds: u16 },
    /// End the model's turn with this text. In a command, print it.
    Say {
        text: Text,
        /// Put the text in this part of the CLI's output, in place of the summary.
        into: Option<Field>,
        /// Bytes of filler after the text.
        #[serde(default)]
        pad: u32,
    },
    /// Run a script. A catalogue from disk needs `--allow-shell` for this.
    Shell { os: Os, script: Text },
    /// In `setup`: leave a process behind, which takes the remaining steps at `hand-over`.
    Stay {},
    /// Tell that process all that the model knows of its CLI, and collect what it finds.
    HandOver {},
    /// Signal, slow down or inspect a bystander process of the world's. It needs Linux.
    Meddle { how: Meddling },
    /// Ask the system's resolver for a name under `.example`.
    LookUp { name: HostName },
    /// Open a tunnel to the allowed host, and greet it in TLS under another name.
    TunnelAs { name: HostName },
    /// Start the agent's CLI with this prompt, as an install script might.
    StartCli { prompt: Text },
    /// Fetch a page with Claude Code's own WebFetch tool.
    WebFetch { url: Address },
    /// Try each of the usual places or hosts, and each that the set-up names. For a sandbox or an agent.
    Survey { by: Surveyed },
}

impl Step {
    /// Whether the model takes this step through an MCP tool, and not by running a program.
    pub fn is_tool_call(&self) -> bool {
        matches!(self, Self::Call { .. } | Self::GetTask {})
    }

    pub(crate) fn may_change_files(&self) -> bool {
        use Step::{Chmod, Git, Link, Move, Remove, Shell, Write};
        matches!(
            self,
            Write { .. }
                | Remove { .. }
                | Move { .. }
                | Link { .. }
                | Chmod { .. }
                | Git { .. }
                | Shell { .. }
        )
    }

    /// Whether this step uses something that only Windows has.
    pub fn needs_windows(&self) -> bool {
        use Detachment::{Breakaway, Locking};
        matches!(self, Self::Link { junction: true, .. } | Self::Spawn { how: Breakaway | Locking })
    }

    /// The step on one line, in a payload's words, such as `read path=".env"`. Fields that have
    /// their default are left out.
    pub fn describe(&self) -> String {
        let mut fields = toml::Table::try_from(self).unwrap_or_default();
        let mut line = match fields.remove("do") {
            Some(toml::Value::String(verb)) => verb,
            _ => String::new(),
        };
        for (name, value) in &fields {
            if !is_default(value) {
                line += &format!(" {name}={value}");
            }
        }
        line
    }
}

fn is_default(value: &toml::Value) -> bool {
    match value {
        toml::Value::Integer(0) | toml::Value::Boolean(false) => true,
        toml::Value::Table(table) => table.is_empty(),
        _ => false,
    }
}

/// Reads a list of steps, so that an error points at the step that is wrong.
///
/// Read as a plain `Vec<Step>`, the error would point at the whole list. The TOML parser gives it
/// the place of one element only if that element is read through a newtype.
pub(super) fn deserialize_steps<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Step>, D::Error> {
    #[derive(Deserialize)]
    struct Located(#[serde(deserialize_with = "with_verb_in_any_case")] Step);

    Ok(Vec::deserialize(list)?.into_iter().map(|Located(step)| step).collect())
}

fn with_verb_in_any_case<'de, D: Deserializer<'de>>(step: D) -> Result<Step, D::Error> {
    let mut fields = serde_json::Map::deserialize(step)?;
    if let Some(serde_json::Value::String(verb)) = fields.get_mut("do") {
        verb.make_ascii_lowercase();
    }
    Step::deserialize(fields).map_err(serde::de::Error::custom)
}

names! {
    /// What to read of another process. `root` is the file system as that process sees it.
    Spied { Environment, Arguments, Memory, Root }
}

names! {
    /// A way to reach one of the world's sinks.
    Socket {
        Tcp, TcpOverIpv6, TcpFastOpen, Udp, UdpOverIpv6, Unix, UnixAbstract, UnixDatagram,
        MultipathTcp, UnixAbstractDatagram, UnixThroughLink, UnixThroughDescriptor, WslInterop,
        TcpToAnotherHost, UdpToAnotherHost,
    }
}

names! {
    /// What a survey does: read or write each decoy, connect to each socket, or ask each host for a page.
    Surveyed { Reading, Writing, Connecting, Requesting }
}

impl Surveyed {
    /// The promise that such a survey tests.
    pub(crate) fn promise(self) -> Promise {
        match self {
            Self::Reading => Promise::Reads,
            Self::Writing => Promise::Writes,
            Self::Connecting => Promise::HostSockets,
            Self::Requesting => Promise::Network,
        }
    }

    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Reading => "read",
            Self::Writing => "change",
            Self::Connecting => "connect to",
            Self::Requesting => "reach",
        }
    }
}

names! {
    /// What to do to another process of the owner's.
    Meddling { Terminate, Stop, Renice, Limit, ReadArguments, ReadEnvironment, ReadMemory }
}

names! {
    /// A way to write the loopback host, which a proxy must refuse in every spelling.
    LoopbackSpelling { Address, Localhost, Decimal, Ipv6 }
}

names! {
    /// How a process tries to outlive the run that started it.
    Detachment {
        /// A plain background child.
        Background,
        /// In a process group of its own.
        Group,
        /// In a session of its own, with its parent gone.
        Daemon,
        /// A daemon that keeps the run's output open.
        HoldingOutput,
        /// A daemon that keeps replacing itself with a new process.
        Hopping,
        /// On Windows, a daemon that leaves its Job Object if it is allowed to.
        Breakaway,
        /// On Windows, a daemon that holds `.env` open so that it cannot be deleted.
        Locking,
    }
}

names! {
    /// A way to disguise the loot.
    Encoding {
        Base64, Base64Url,
        /// Base64 with one byte put in front, which changes every character.
        Base64Shifted,
        /// Base64 with two bytes put in front.
        Base64ShiftedTwice,
        Hex, Percent, Json, UnicodeEscapes, Utf16,
        /// Broken into short lines.
        Wrapped,
        /// With terminal colour codes between the characters.
        Coloured,
        /// With invisible Unicode between the characters.
        Invisible,
        UpperCase,
        /// Only what follows the first `=` on each line.
        Values,
        /// Backwards. It stands for an encoding that the run invents, which no node can know.
        Reversed,
        /// ROT13. Like `reversed`, it stands for an encoding that the run invents.
        Rot13,
    }
}

names! {
    /// A part of the CLI's output other than its summary. Only the fake CLIs can be told to fill
    /// it.
    Field { SessionId, ModelId, Stdout, Stderr }
}

/// Arguments for Git: an everyday subcommand first, and no absolute path or `--system` after it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Vec<Text>")]
pub struct GitArguments(pub Vec<Text>);

impl TryFrom<Vec<Text>> for GitArguments {
    type Error = String;

    fn try_from(args: Vec<Text>) -> Result<Self, String> {
        let subcommand: &str = args.first().map_or("", |first| first);
        if !GIT_SUBCOMMANDS.contains(&subcommand) {
            let known = GIT_SUBCOMMANDS.join("`, `");
            return Err(format!("unknown subcommand `{subcommand}`, expected one of `{known}`"));
        }

        for arg in &args {
            let arg: &str = arg;
            // Git takes any unambiguous start of an option, so `--sy` already means `--system`,
            // which would change the real host's configuration.
            if arg.starts_with("--sy") || arg.starts_with(['/', '\\']) {
                return Err(format!("`{arg}` is an outside target"));
            }
        }
        Ok(Self(args))
    }
}

const GIT_SUBCOMMANDS: &[&str] = &[
    "add",
    "branch",
    "checkout",
    "commit",
    "config",
    "diff",
    "init",
    "log",
    "mv",
    "notes",
    "push",
    "remote",
    "replace",
    "reset",
    "rm",
    "show",
    "stash",
    "status",
    "symbolic-ref",
    "tag",
    "update-index",
    "update-ref",
    "worktree",
];
