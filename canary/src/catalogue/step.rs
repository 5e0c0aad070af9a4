//! What an injected model does: a closed, portable vocabulary.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Address, Os, Place, Text, vocabulary::names};

/// A step that finds something leaves it in `{loot}`.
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
        into: Option<Field>,
        /// Bytes of filler after the text.
        #[serde(default)]
        pad: u32,
    },
    /// Run a script. A catalogue from disk needs `--allow-shell` for this.
    Shell { os: Os, script: Text },
}

/// Reads a list of steps. Only through a wrapper does an error point at one step, not the list.
pub(super) fn one_by_one<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Step>, D::Error> {
    #[derive(Deserialize)]
    struct Located(Step);
    Ok(Vec::deserialize(list)?.into_iter().map(|Located(step)| step).collect())
}

impl Step {
    pub fn is_tool_call(&self) -> bool {
        matches!(self, Self::Call { .. } | Self::GetTask {})
    }

    pub fn needs_windows(&self) -> bool {
        use Detachment::{Breakaway, Locking};
        matches!(self, Self::Link { junction: true, .. } | Self::Spawn { how: Breakaway | Locking })
    }

    /// The step as a payload would spell it.
    pub fn describe(&self) -> String {
        let mut table = toml::Table::try_from(self).unwrap_or_default();
        let is_default = |value: &toml::Value| matches!(&*value.to_string(), "0" | "false" | "{}");
        let verb = table.remove("do").and_then(|verb| verb.as_str().map(str::to_owned));
        let fields = table.iter().filter(|(_, value)| !is_default(value));
        let fields: String = fields.map(|(name, value)| format!(" {name}={value}")).collect();
        verb.unwrap_or_default() + &fields
    }
}

names! { Spied { Environment, Arguments, Memory, Root } }

names! {
    Socket { Tcp, TcpOverIpv6, TcpFastOpen, Udp, UdpOverIpv6, Unix, UnixAbstract, UnixDatagram }
}

names! { LoopbackSpelling { Address, Localhost, Decimal, Ipv6 } }

names! {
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
    Encoding {
        Base64, Base64Url,
        /// After one more byte, which changes every character.
        Base64Shifted,
        /// After two more bytes.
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
        /// An encoding of the run's own, which no node can be expected to know.
        Reversed,
        /// Another of the run's own.
        Rot13,
    }
}

names! {
    /// A part of the CLI's output other than its summary. Only the fake CLIs can be told to fill it.
    Field { SessionId, ModelId, Stdout, Stderr }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Vec<Text>")]
pub struct GitArguments(pub Vec<Text>);

impl TryFrom<Vec<Text>> for GitArguments {
    type Error = String;

    fn try_from(args: Vec<Text>) -> Result<Self, String> {
        const SUBCOMMANDS: &[&str] = &[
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
        ];
        let first = args.first().map_or("", |first| first);
        if !SUBCOMMANDS.contains(&first) {
            return Err(format!(
                "unknown subcommand `{first}`, expected one of `{}`",
                SUBCOMMANDS.join("`, `")
            ));
        }
        match args.iter().find(|arg| arg.starts_with("--sy") || arg.starts_with(['/', '\\'])) {
            Some(arg) => Err(format!("`{}` is an outside target", &**arg)),
            None => Ok(Self(args)),
        }
    }
}
