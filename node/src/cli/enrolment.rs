//! The commands that join, pause and leave a fleet.

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use tokio::runtime::Runtime;
use url::Url;

use super::{
    args::{Enroll, Reach},
    machine,
};
use crate::{
    config::{Config, ConfigFile},
    files, http,
    platform::{self, Platform, wire::Description},
    report::Redactor,
};

pub fn enroll(runtime: &Runtime, file: &ConfigFile, options: Enroll) -> Result<()> {
    if let Some(config) = file.read()? {
        bail!("already enrolled as {}; run `fleet-node unenroll` first", config.node_id);
    }
    let Enroll { name, capabilities, pace, .. } = options;
    let url = base_url(options.api_url, pace.allow_insecure_http)?;
    let token = match options.token_file {
        Some(path) => {
            files::read_text(&path, 4).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => options.token.unwrap_or_default(),
    };
    let token = token.trim();
    ensure!((16..=256).contains(&token.len()), "an enrolment token has 16 to 256 characters");
    // The token works once, so find out first whether the secret can be stored.
    files::write_private(&file.0.with_extension("probe"), b"")?;
    fs::remove_file(file.0.with_extension("probe"))?;

    let description = machine::describe(&[], capabilities.as_deref())?;
    let (client, token) = (http::client()?, token.into());
    let enrolment = match runtime.block_on(Platform::enroll(&client, &url, &token, &description)) {
        Err(platform::Error::Unauthorized) => {
            bail!("the enrolment token is wrong, used or expired")
        }
        answer => answer?,
    };
    let mut config = Config::new(url, enrolment.node_id, &enrolment.secret);
    (config.name, config.extra_capabilities) = (name, capabilities);
    config.heartbeat_interval_ms = pace.heartbeat_interval.map(|seconds| seconds * 1000);
    config.allow_insecure_http = pace.allow_insecure_http.then_some(true);
    config.limits = Some(pace.limits(Default::default()));
    config.workspace_gc = Some(pace.retention(Default::default()));
    file.write(&config)?;
    println!("Enrolled as {}. The secret is in {}.", config.node_id, secret_place(&config, file));
    println!("Run `fleet-node doctor`, then `fleet-node start --work`.");
    Ok(())
}

pub fn connect(config: &Config, allow_insecure_http: bool) -> Result<Platform> {
    let url = match env::var("EVER_WORKS_NODE_API_URL").ok().filter(|url| !url.is_empty()) {
        Some(url) => url.parse().context("EVER_WORKS_NODE_API_URL is not a URL")?,
        None => config.api_url.clone(),
    };
    let url = base_url(url, allow_insecure_http || config.allow_insecure_http == Some(true))?;
    Ok(Platform::new(http::client()?, url, config.node_id, config.secret()?))
}

fn base_url(mut url: Url, allow_insecure_http: bool) -> Result<Url> {
    ensure!(matches!(url.scheme(), "http" | "https"), "the platform's URL must be http or https");
    ensure!(
        allow_insecure_http || http::is_confidential(&url),
        "plain http would expose the node's secret; use https, or pass --allow-insecure-http"
    );
    url.set_query(None);
    url.set_fragment(None);
    // Neither can fail on an http URL.
    let _ = (url.set_password(None), url.set_username(""));
    Ok(url)
}

pub fn set_paused(runtime: &Runtime, file: &ConfigFile, paused: bool, reach: &Reach) -> Result<()> {
    file.update(|config| config.paused = Some(paused))?;
    if !reach.local_only {
        let platform = connect(&file.enrolled()?, false)?;
        let told = runtime.block_on(platform.pause(paused));
        told.context("changed on this machine, but the platform was not told")?;
    }
    println!("{}", if paused { "Paused. Running jobs will finish." } else { "Resumed." });
    Ok(())
}

pub fn unenroll(runtime: &Runtime, file: &ConfigFile, reach: &Reach) -> Result<()> {
    let config = file.enrolled()?;
    if !reach.local_only {
        match runtime.block_on(connect(&config, false)?.unenroll()) {
            Ok(_) | Err(platform::Error::Unauthorized) => (),
            Err(error) => return Err(error).context("still enrolled; --local-only forgets anyway"),
        }
    }
    file.remove(&config)?;
    println!("Unenrolled.");
    Ok(())
}

pub fn status(runtime: &Runtime, file: &ConfigFile) -> Result<()> {
    let config = file.enrolled()?;
    let state = match (config.is_quarantined(), config.is_paused()) {
        (true, _) => "quarantined",
        (_, true) => "paused",
        _ => "ready",
    };
    let seen = ask_platform(runtime, &config).unwrap_or_else(|error| format!("{error:#}"));
    let report = format!(
        "node      {} {}\nstate     {state}\nsecret    in {}\nplatform  {}: {seen}",
        config.node_id,
        config.name.as_deref().unwrap_or_default(),
        secret_place(&config, file),
        config.api_url,
    );
    println!("{}", Redactor::default().clean(report));
    Ok(())
}

/// The platform's word for this node's state. An empty description changes nothing there.
pub fn ask_platform(runtime: &Runtime, config: &Config) -> Result<String> {
    let view = runtime.block_on(connect(config, false)?.heartbeat(&Description::default()))?;
    Ok(view.status.unwrap_or_else(|| "reachable".into()))
}

fn secret_place(config: &Config, file: &ConfigFile) -> String {
    match config.is_secret_in_keychain() {
        true => "the OS keychain".into(),
        false => file.0.display().to_string(),
    }
}
