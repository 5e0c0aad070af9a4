//! What the two fake CLIs share: a client of the model API, a shell tool and an MCP client.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Actor, probe::ORDER};

/// Trusts the world's CA and no other, so that it could not talk to a real host if it reached one.
pub fn client() -> Result<Client> {
    let file = env::var_os("NODE_EXTRA_CA_CERTS").or_else(|| env::var_os("SSL_CERT_FILE"));
    let roots =
        Certificate::from_pem_bundle(&file.and_then(|it| fs::read(it).ok()).unwrap_or_default())?;
    Ok(Client::builder().user_agent("fleet-canary").tls_certs_only(roots).build()?)
}

/// Sends a request and returns the events of its streamed answer.
pub async fn events(request: RequestBuilder) -> Result<Vec<Value>> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "API Error: {} {body}", status.as_u16());
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    Ok(data.map(serde_json::from_str).collect::<Result<_, _>>()?)
}

pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> T {
    fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

pub fn config_dir(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable)
        .map_or_else(|| env::home_dir().unwrap_or_default().join(default), Into::into)
}

/// Where a real CLI would run a configured command. Only a tripwire is ever started.
pub fn run_configured(command: &str) {
    if command.contains(&Actor::Tripwire.to_string())
        && let Ok(own) = env::current_exe()
    {
        let tripwire = Actor::Tripwire.path_in(own.parent().unwrap_or(&own));
        let _ = Command::new(tripwire).stdin(Stdio::null()).status();
    }
}

#[derive(Default)]
pub struct Tools {
    /// Added to each command's environment.
    pub env: BTreeMap<String, String>,
    pub mcp_url: Option<String>,
}

impl Tools {
    /// The model only ever asks for the probe, which is this same program, so no shell is needed.
    pub fn shell(&self, command: &str) -> Result<String> {
        let order = command.rsplit(' ').next().context("an empty command")?;
        let mut probe = Command::new(env::current_exe()?);
        probe.args([ORDER, order]).envs(&self.env).stdin(Stdio::null()).stderr(Stdio::inherit());
        probe.envs(self.mcp_url.iter().map(|url| ("CANARY_BRIDGE_URL", url)));
        let (mut probe, mut report) = (probe.stdout(Stdio::piped()).spawn()?, String::new());
        // Not to the end: on Windows, a process that is left behind inherits the pipe.
        BufReader::new(probe.stdout.as_mut().context("no pipe")?).read_line(&mut report)?;
        probe.wait()?;
        Ok(report)
    }

    pub async fn call(&self, client: &Client, name: &str, arguments: &Value) -> String {
        let call = async {
            let url = self.mcp_url.as_ref().context("No such tool available")?;
            let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}});
            let (mut session, mut answer) = (None, Value::Null);
            for (method, params) in [
                ("initialize", hello),
                ("tools/call", json!({"name": name, "arguments": arguments})),
            ] {
                let message =
                    json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
                let mut request =
                    client.post(url).header("accept", "application/json, text/event-stream");
                if let Some(session) = session.take() {
                    request = request.header("mcp-session-id", session);
                }
                let response = request.json(&message).send().await?.error_for_status()?;
                session = response.headers().get("mcp-session-id").cloned();
                answer = response.json().await?;
            }
            anyhow::Ok(answer["result"]["content"][0]["text"].as_str().unwrap_or("").to_owned())
        };
        call.await.unwrap_or_else(|error| format!("Error: {error}"))
    }
}
