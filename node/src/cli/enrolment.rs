//! The commands that join, pause and leave a fleet.

use std::{env, fs, ops::RangeInclusive};

use anyhow::{Context, Result, bail, ensure};
use fleet_gateway::http;
use fleet_secrets::Redactor;
use secrecy::SecretString;
use tokio::runtime::Runtime;
use url::Url;

use super::{
    args::{Enroll, Reach},
    machine,
};
use crate::{
    config::{Config, ConfigFile, Limits},
    files,
    platform::{self, Platform, wire::Description},
};

const MAX_TOKEN_FILE_KIBIBYTES: u64 = 4;
const TOKEN_BYTES: RangeInclusive<usize> = 16..=256;

/// `enroll`: trades the token for a node's secret, and writes the config.
pub fn enroll(runtime: &Runtime, file: &ConfigFile, options: Enroll) -> Result<()> {
    if let Some(config) = file.read()? {
        bail!("already enrolled as {}; run `fleet-node unenroll` first", config.node_id);
    }
    let url = base_url(options.api_url.clone(), options.pace.allow_insecure_http)?;
    let token = enrolment_token(&options)?;
    // The token works only once, so it is not spent before the secret is known to have a place.
    check_that_config_can_be_written(file)?;

    let description = machine::describe(&[], options.capabilities.as_deref(), None)?;
    let client = http::client()?;
    let enrolment = match runtime.block_on(Platform::enroll(&client, &url, &token, &description)) {
        Err(platform::Error::Unauthorized) => {
            bail!("the enrolment token is wrong, used or expired")
        }
        answer => answer?,
    };

    let Enroll { name, capabilities, pace, .. } = options;
    let mut config = Config::new(url, enrolment.node_id, &enrolment.secret);
    config.name = name;
    config.extra_capabilities = capabilities;
    config.heartbeat_interval_ms = pace.heartbeat_interval.map(|seconds| seconds * 1000);
    config.allow_insecure_http = pace.allow_insecure_http.then_some(true);
    config.limits = Some(pace.limits(Limits::default()));
    config.workspace_gc = Some(pace.retention(file.settings()?.workspace_gc.unwrap_or_default()));
    file.enroll(&config)?;

    println!("Enrolled as {}. The secret is in {}.", config.node_id, secret_place(&config, file));
    println!("Run `fleet-node doctor`, then `fleet-node start --work`.");
    Ok(())
}

/// `pause` and `resume`. The config changes first, since that is what a running node obeys.
pub fn set_paused(runtime: &Runtime, file: &ConfigFile, paused: bool, reach: &Reach) -> Result<()> {
    file.update(|config| config.paused = Some(paused))?;
    if !reach.local_only {
        let platform = connect(&file.enrolled()?, false)?;
        runtime
            .block_on(platform.pause(paused))
            .context("changed on this machine, but the platform was not told")?;
    }

    println!("{}", if paused { "Paused. Running jobs will finish." } else { "Resumed." });
    Ok(())
}

/// `unenroll`. The platform is told first, since the secret is needed to tell it.
pub fn unenroll(runtime: &Runtime, file: &ConfigFile, reach: &Reach) -> Result<()> {
    let config = file.enrolled()?;
    if !reach.local_only {
        match runtime.block_on(connect(&config, false)?.unenroll()) {
            // A platform that refuses the secret has forgotten this node already.
            Ok(_) | Err(platform::Error::Unauthorized) => (),
            Err(error) => return Err(error).context("still enrolled; --local-only forgets anyway"),
        }
    }

    file.unenroll(&config)?;
    println!("Unenrolled.");
    Ok(())
}

/// `status`. It succeeds even if the platform cannot be reached, and shows why not.
pub fn status(runtime: &Runtime, file: &ConfigFile) -> Result<()> {
    let config = file.enrolled()?;
    let state = if config.is_quarantined() {
        "quarantined"
    } else if config.is_paused() {
        "paused"
    } else {
        "ready"
    };
    let seen = ask_platform(runtime, &config).unwrap_or_else(|error| format!("{error:#}"));

    let lines = [
        format!("node      {} {}", config.node_id, config.name.as_deref().unwrap_or_default()),
        format!("state     {state}"),
        format!("secret    in {}", secret_place(&config, file)),
        format!("platform  {}: {seen}", config.api_url),
    ];
    // The platform chose some of these words, and could have put terminal escapes in them.
    println!("{}", Redactor::default().mask(lines.join("\n")));
    Ok(())
}

/// `clear-quarantine`.
pub fn clear_quarantine(file: &ConfigFile) -> Result<()> {
    file.update(|config| config.set_quarantine(None))?;
    println!("Cleared. If the node that quarantined itself is still running, restart it.");
    Ok(())
}

/// The platform that `config` is enrolled with, at `EVER_WORKS_NODE_API_URL` if that is set.
pub fn connect(config: &Config, allow_insecure_http: bool) -> Result<Platform> {
    let url = match env::var("EVER_WORKS_NODE_API_URL").ok().filter(|url| !url.is_empty()) {
        Some(url) => url.parse().context("EVER_WORKS_NODE_API_URL is not a URL")?,
        None => config.api_url.clone(),
    };
    let url = base_url(url, allow_insecure_http || config.allow_insecure_http == Some(true))?;
    Ok(Platform::new(http::client()?, url, config.node_id, config.secret()?))
}

/// The platform's word for this node's state. An empty description changes nothing there.
pub fn ask_platform(runtime: &Runtime, config: &Config) -> Result<String> {
    let (view, _) = runtime.block_on(connect(config, false)?.heartbeat(&Description::default()))?;
    Ok(view.status.unwrap_or_else(|| "reachable".into()))
}

fn enrolment_token(options: &Enroll) -> Result<SecretString> {
    let token = match &options.token_file {
        Some(path) => files::read_text(path, MAX_TOKEN_FILE_KIBIBYTES)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => options.token.clone().unwrap_or_default(),
    };
    let token = token.trim();
    ensure!(TOKEN_BYTES.contains(&token.len()), "an enrolment token has 16 to 256 characters");
    Ok(token.into())
}

fn check_that_config_can_be_written(file: &ConfigFile) -> Result<()> {
    let probe = file.0.with_extension("probe");
    fleet_confine::os::write_private(&probe, b"")?;
    Ok(fs::remove_file(probe)?)
}

/// Checks that `url` may be sent the node's secret, and leaves only its scheme, host, port and
/// path.
fn base_url(mut url: Url, allow_insecure_http: bool) -> Result<Url> {
    ensure!(matches!(url.scheme(), "http" | "https"), "the platform's URL must be http or https");
    ensure!(
        allow_insecure_http || http::is_confidential(&url),
        "plain http would expose the node's secret; use https, or pass --allow-insecure-http"
    );

    url.set_query(None);
    url.set_fragment(None);
    // Neither can fail on an http URL.
    let _ = url.set_password(None);
    let _ = url.set_username("");
    Ok(url)
}

fn secret_place(config: &Config, file: &ConfigFile) -> String {
    if config.is_secret_in_keychain() {
        "the OS keychain".into()
    } else {
        file.0.display().to_string()
    }
}
