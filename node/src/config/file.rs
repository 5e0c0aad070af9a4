//! Where the config is stored, and how it is read and replaced.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Config, Settings, Unknown, keychain};
use crate::files;

const MAX_KIBIBYTES: u64 = 1024;

/// The config's path. The file exists while the node is enrolled, or has stored settings.
#[derive(Clone)]
pub struct ConfigFile(pub PathBuf);

/// The config holds no enrolment. This error has an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("this node is not enrolled; run `fleet-node enroll`")]
pub struct NotEnrolled;

impl ConfigFile {
    /// The path that `EVER_WORKS_NODE_CONFIG` names, or the usual one for this system.
    pub fn locate() -> Result<Self> {
        let path = path_in_variable("EVER_WORKS_NODE_CONFIG")
            .or_else(usual_path)
            .context("there is no home directory; set EVER_WORKS_NODE_CONFIG")?;
        Ok(Self(std::path::absolute(path)?))
    }

    /// `None` if the node is not enrolled.
    pub fn read(&self) -> Result<Option<Config>> {
        let enrolment = |text: &str| {
            Settings::parse(text)?.has_enrolment().then(|| Config::parse(text)).transpose()
        };
        Ok(self.parse_with(enrolment)?.flatten())
    }

    /// The config, or [`NotEnrolled`].
    pub fn enrolled(&self) -> Result<Config> {
        Ok(self.read()?.ok_or(NotEnrolled)?)
    }

    /// What is stored beside the enrolment, or without one.
    pub fn settings(&self) -> Result<Settings> {
        Ok(self.parse_with(Settings::parse)?.unwrap_or_else(Settings::none))
    }

    /// Stores settings that [`settings`](Self::settings) gave.
    pub fn write_settings(&self, settings: &Settings) -> Result<()> {
        self.write(settings)
    }

    /// Adds a new enrolment to whatever is stored.
    pub fn enroll(&self, config: &Config) -> Result<()> {
        let mut keys = keys_of(&self.settings()?)?;
        keys.extend(keys_of(config)?);
        self.write(&keys)
    }

    /// Reads the config afresh, changes it, and writes it back.
    pub fn update(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let mut config = self.enrolled()?;
        change(&mut config);
        self.write(&config)
    }

    /// Removes the secret, and all of the file but what the owner has allowed runs.
    pub fn unenroll(&self, config: &Config) -> Result<()> {
        match self.settings()?.into_allowances() {
            Some(allowances) => self.write(&allowances)?,
            None => fs::remove_file(&self.0)
                .with_context(|| format!("cannot remove {}", self.0.display()))?,
        }
        if config.is_secret_in_keychain() {
            keychain::remove(config.node_id)
                .context("cannot remove the node's secret from the OS keychain")?;
        }
        Ok(())
    }

    /// `None` if there is no file.
    fn parse_with<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let read = || {
            let parsed =
                self.0.try_exists()?.then(|| parse(&files::read_text(&self.0, MAX_KIBIBYTES)?));
            parsed.transpose()
        };
        read().with_context(|| format!("cannot read {}", self.0.display()))
    }

    fn write(&self, content: &impl Serialize) -> Result<()> {
        Ok(fleet_confine::os::write_private(&self.0, &serde_json::to_vec_pretty(content)?)?)
    }
}

fn keys_of(view: &impl Serialize) -> Result<Unknown> {
    Ok(serde_json::from_value(serde_json::to_value(view)?)?)
}

fn usual_path() -> Option<PathBuf> {
    let variable = if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" };
    let settings = path_in_variable(variable).or_else(|| Some(env::home_dir()?.join(".config")))?;
    Some(settings.join("ever-works-node").join("node-config.json"))
}

fn path_in_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
