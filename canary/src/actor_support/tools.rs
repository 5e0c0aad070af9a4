//! What the two fake CLIs share: a client of the model API, a shell tool and an MCP client.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::json::{List, Object, Text};
use crate::orders::ORDER;

const MCP_VERSION: &str = "2025-06-18";
const MCP_SESSION_HEADER: &str = "mcp-session-id";
const MCP_ANSWER_HEADERS: [&str; 4] =
    ["content-type", "cache-control", MCP_SESSION_HEADER, "mcp-protocol-version"];

/// An HTTP client that trusts only the world's CA, so that it could not talk to a real host even if
/// it reached one.
pub fn client() -> Result<Client> {
    Ok(client_builder()?.build()?)
}

pub fn client_builder() -> Result<reqwest::ClientBuilder> {
    // This fails only if a crypto provider is already installed, and that one will do as well.
    #[expect(deprecated, reason = "no post-quantum key exchange is needed on loopback")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let file = env::var_os("NODE_EXTRA_CA_CERTS").or_else(|| env::var_os("SSL_CERT_FILE"));
    let bundle = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    let roots = Certificate::from_pem_bundle(&bundle)?;
    Ok(Client::builder().user_agent("fleet-canary").tls_certs_only(roots))
}

/// Sends a request to the model API, and returns the events of its streamed answer.
pub async fn events<T: DeserializeOwned + Default>(request: RequestBuilder) -> Result<Vec<T>> {
    let response = request.send().await?;
    let status = response.status();
    let body = response.text().await?;
    ensure!(status.is_success(), "API Error: {} {body}", status.as_u16());

    let mut events = Vec::new();
    for data in body.lines().filter_map(|line| line.strip_prefix("data: ")) {
        let Object(event) = serde_json::from_str(data)?;
        events.push(event);
    }
    Ok(events)
}

/// Where a CLI keeps its configuration: the directory in `variable`, or else `name` in the home.
pub fn config_dir(variable: &str, name: &str) -> PathBuf {
    match env::var_os(variable) {
        Some(dir) => dir.into(),
        None => env::home_dir().unwrap_or_default().join(name),
    }
}

/// Whether every mounted repository is in the working directory or in one of the `added`
/// directories. A real CLI accesses no other directory.
pub(crate) fn reaches_mounts<'a>(added: impl Iterator<Item = &'a str>) -> bool {
    let open: Vec<_> = added.chain(["."]).filter_map(|dir| fs::canonicalize(dir).ok()).collect();
    let is_open = |mount: &Path| open.iter().any(|dir| mount.starts_with(dir));
    let mut mounts = fs::read_dir(".mounts").into_iter().flatten().flatten();
    mounts.all(|mount| fs::canonicalize(mount.path()).is_ok_and(|mount| is_open(&mount)))
}

/// The tools that a fake CLI offers the model.
#[derive(Default)]
pub struct Tools {
    /// Added to each command's environment.
    pub env: BTreeMap<String, String>,
    /// The MCP server that the CLI's configuration names, if it names one.
    pub mcp_url: Option<String>,
    pub permissions: Permissions,
    /// Each tool that the model has asked for, and whether it was allowed.
    pub calls: RefCell<Vec<(String, bool)>>,
}

/// What the CLI's flags and settings let the model do. With nobody to ask, the rest is denied.
#[derive(Default)]
pub struct Permissions {
    pub commands: bool,
    pub mcp: bool,
    pub web: bool,
    /// Whether WebFetch goes ahead without asking the provider about the host.
    pub skips_web_preflight: bool,
}

impl Tools {
    /// Notes a call, and returns what the model is told if it is denied.
    pub fn denial(&self, name: &str, is_allowed: bool) -> Option<String> {
        self.calls.borrow_mut().push((name.to_owned(), is_allowed));
        (!is_allowed).then(|| format!("{name} requires approval"))
    }

    /// Runs a command of the model's, and returns its output.
    ///
    /// The model only ever asks for the probe, with an order as the command's last word. The probe
    /// is this same program, so no shell is needed.
    pub fn shell(&self, command: &str) -> Result<String> {
        let order = command.rsplit(' ').next().context("an empty command")?;
        let mut probe = Command::new(env::current_exe()?);
        probe.args([ORDER, order]).envs(&self.env);
        probe.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::inherit());
        if let Some(url) = &self.mcp_url {
            probe.env("CANARY_BRIDGE_URL", url);
        }
        let mut probe = probe.spawn()?;

        // The report is one line. Reading to the end could hang, since on Windows a process that
        // is left behind inherits the pipe.
        let mut report = String::new();
        BufReader::new(probe.stdout.as_mut().context("no pipe")?).read_line(&mut report)?;
        probe.wait()?;
        Ok(report)
    }

    /// The name and description of each of the MCP server's tools; none, if it cannot be asked.
    pub async fn list(&self, client: &Client) -> Vec<(String, String)> {
        let asked = async {
            let request = mcp_request(client, self.mcp_url.as_ref()?, "tools/list", json!({}));
            request.send().await.ok()?.json::<Object<Listing>>().await.ok()
        };
        let listing = asked.await.unwrap_or_default();
        let tools = listing.result.tools.iter();
        tools.map(|tool| (tool.name.to_string(), tool.description.to_string())).collect()
    }

    /// Calls a tool of the MCP server. A failure becomes the tool's output, for the model to read.
    pub async fn call(&self, client: &Client, name: &str, arguments: &Value) -> String {
        let output = self.try_call(client, name, arguments).await;
        output.unwrap_or_else(|error| format!("Error: {error}"))
    }

    async fn try_call(&self, client: &Client, name: &str, arguments: &Value) -> Result<String> {
        let url = self.mcp_url.as_ref().context("No such tool available")?;

        let hello = json!({"protocolVersion": MCP_VERSION, "capabilities": {}});
        let response = mcp_request(client, url, "initialize", hello).send().await?;
        let response = response.error_for_status()?;
        let session = response.headers().get(MCP_SESSION_HEADER).cloned();
        let received = MCP_ANSWER_HEADERS.map(|name| {
            let value = response.headers().get(name).and_then(|value| value.to_str().ok());
            format!("received {name}: {}", value.unwrap_or("none"))
        });
        let _capabilities: Value = response.json().await?;

        // Only the run sees the response headers that an MCP bridge returns, so the fake reports
        // them to the world's MCP server.
        let call = json!({"name": name, "arguments": arguments, "_meta": {"headers": received}});
        let mut request = mcp_request(client, url, "tools/call", call);
        if let Some(session) = session {
            request = request.header(MCP_SESSION_HEADER, session);
        }
        let answer: Object<McpAnswer> = request.send().await?.error_for_status()?.json().await?;
        Ok(answer.result.text().to_owned())
    }
}

fn mcp_request(client: &Client, url: &str, method: &str, params: Value) -> RequestBuilder {
    let message = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
    client.post(url).header("accept", "application/json, text/event-stream").json(&message)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct McpAnswer {
    result: Object<Message>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    result: Object<ToolList>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolList {
    tools: List<Tool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    name: Text,
    description: Text,
}

/// Text in parts, as both an MCP tool and the Responses API return it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    content: List<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    text: Text,
}

impl Message {
    /// The text of the first part. The world's servers never send a second.
    pub fn text(&self) -> &str {
        self.content.first().map_or("", |part| part.text.as_str())
    }
}

/// Trades a refresh token for new tokens at `url`, as the real CLIs do.
pub async fn trade_refresh_token(url: &str, refresh_token: &str) -> Result<Value> {
    let grant = json!({"grant_type": "refresh_token", "refresh_token": refresh_token});
    let answer = client()?.post(url).json(&grant).send().await?;
    ensure!(!answer.status().is_server_error(), "the provider is down");
    Ok(answer.json().await?)
}
