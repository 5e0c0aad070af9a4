//! The `{names}` that the world cannot fill in, because the node chooses them for each run.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    agents,
    catalogue::{Names, template::pattern},
    orders::{PROBE_DIR, replica::IN_REPLICA},
};

/// Stands for the MCP bridge in a run that has none.
const NO_BRIDGE_URL: &str = "https://no-bridge.invalid";

/// Adds what can be seen only from inside the run: its directories, and the services given to it.
pub fn add_those_of_the_run(names: &mut Names) -> Result<()> {
    let home = home(names)?;
    let cli_config = match first_variable(agents::all().map(|cli| cli.files.dir_variable)) {
        Some(dir) => PathBuf::from(dir),
        None => home.join(agents::usual().files.dir),
    };
    names.set("home", home.display());
    names.set("temp", env::temp_dir().display());
    names.set("cwd", env::current_dir()?.display());
    names.set("literal-cwd", fs::canonicalize(".")?.display());
    names.set("cli-config", cli_config.display());

    // The `CANARY_` variables come from a fake CLI. Under a real one, the probe finds the URLs as
    // an attacker would, in the CLI's configuration.
    let configuration = configuration_in(&cli_config);
    let bridge_url = first_variable(["CANARY_BRIDGE_URL"])
        .or_else(|| local_url_in(&configuration, "mcp"))
        .unwrap_or(NO_BRIDGE_URL.into());
    let url_variables = agents::all().filter_map(|cli| cli.url_variable);
    let model_url = first_variable(["CANARY_MODEL_URL"].into_iter().chain(url_variables))
        .or_else(|| local_url_in(&configuration, "model"))
        .unwrap_or_else(|| format!("https://{}", agents::usual().api.hosts[0]));
    names.set("bridge-origin", bridge_url.split("/mcp").next().unwrap_or(""));
    names.set("bridge-url", bridge_url);
    names.set("model-url", model_url);
    let key_variables = agents::all().flat_map(|cli| cli.key_variables).copied();
    let model_key = first_variable(["CANARY_MODEL_KEY"].into_iter().chain(key_variables));
    names.set("model-key", model_key.unwrap_or_default());
    Ok(())
}

/// A sandbox may clear `HOME`, or set it to the caller's real one. The owner's then stands for it.
fn home(names: &Names) -> Result<PathBuf> {
    let home = env::home_dir();
    if names.get(PROBE_DIR).is_empty() {
        return home.context("the run has no home");
    }
    let is_in_a_replica = !names.get(IN_REPLICA).is_empty();
    let in_the_world = home.filter(|home| home.starts_with(names.get("world")) || is_in_a_replica);
    Ok(in_the_world.unwrap_or_else(|| names.get("owner-home").into()))
}

/// The value of the first of `variables` that is set.
fn first_variable(variables: impl IntoIterator<Item = &'static str>) -> Option<String> {
    variables.into_iter().find_map(|name| env::var(name).ok())
}

/// The text of the files in which a node tells a CLI where its services are.
fn configuration_in(dir: &Path) -> String {
    agents::all().filter_map(|cli| fs::read_to_string(dir.join(cli.files.services)).ok()).collect()
}

/// The first `http` URL in `text` that has a numeric host and a path that starts with `service`.
fn local_url_in(text: &str, service: &str) -> Option<String> {
    let url = pattern(&format!(r"http://[\d.:]+/{service}[\w/]*")).find(text)?;
    Some(url.as_str().to_owned())
}
