//! The node's config file, and the secret that belongs with it.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::{rust::double_option, skip_serializing_none};
use url::Url;
use uuid::Uuid;

use crate::files;

const VERSION: u32 = 1;
const MAX_KIBIBYTES: u64 = 1024;
const DEFAULT_DISK_FLOOR: u64 = 2 << 30;
const KEYCHAIN_SERVICE: &str = "ever-works-node";
const KEYS: &str = "version apiUrl nodeId secret secretStorage name extraCapabilities \
    heartbeatIntervalMs allowInsecureHttp limits workspaceRoot workspaceGc paused unsafe \
    maxConcurrentJobs maxCpuPercent maxMemoryMb minFreeDiskBytes maxAgeDays maxCount";

/// What other nodes and later releases store is written back untouched.
type Unknown = Map<String, Value>;

#[skip_serializing_none]
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    version: Option<u32>,
    pub api_url: Url,
    pub node_id: Uuid,
    secret: Option<String>,
    secret_storage: Option<SecretStorage>,
    pub name: Option<String>,
    /// Tags that the owner chose, offered beside the detected ones.
    pub extra_capabilities: Option<Vec<String>>,
    pub heartbeat_interval_ms: Option<u64>,
    pub allow_insecure_http: Option<bool>,
    pub limits: Option<Limits>,
    pub workspace_root: Option<PathBuf>,
    pub workspace_gc: Option<Retention>,
    pub paused: Option<bool>,
    /// Any value but null or false quarantines the node.
    r#unsafe: Option<Value>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum SecretStorage {
    Keychain,
    File,
}

#[skip_serializing_none]
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_concurrent_jobs: Option<usize>,
    pub max_cpu_percent: Option<u8>,
    pub max_memory_mb: Option<u64>,
    /// Absent means the default; null means no floor.
    #[serde(default, with = "double_option")]
    pub min_free_disk_bytes: Option<Option<u64>>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Limits {
    pub fn disk_floor(&self) -> Option<u64> {
        self.min_free_disk_bytes.unwrap_or(Some(DEFAULT_DISK_FLOOR))
    }
}

/// How long unpushed work is kept.
#[skip_serializing_none]
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    pub max_age_days: Option<u32>,
    pub max_count: Option<usize>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Config {
    /// Puts the secret in the OS keychain where there is one, and otherwise in the config.
    pub fn new(api_url: Url, node_id: Uuid, secret: &SecretString) -> Self {
        let disabled = env::var("EVER_WORKS_NODE_DISABLE_KEYCHAIN")
            .is_ok_and(|value| ["1", "true", "yes"].contains(&value.to_lowercase().trim()));
        let in_keychain = !disabled
            && keychain(node_id).and_then(|it| it.set_password(secret.expose_secret())).is_ok();
        let storage = if in_keychain { SecretStorage::Keychain } else { SecretStorage::File };
        Self {
            version: Some(VERSION),
            api_url,
            node_id,
            secret: (!in_keychain).then(|| secret.expose_secret().to_owned()),
            secret_storage: Some(storage),
            name: None,
            extra_capabilities: None,
            heartbeat_interval_ms: None,
            allow_insecure_http: None,
            limits: None,
            workspace_root: None,
            workspace_gc: None,
            paused: None,
            r#unsafe: None,
            unknown: Map::new(),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let config: Self =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))?;
        ensure!(config.version.unwrap_or(1) <= VERSION, "a later release wrote it");
        // Kept as unknown, `Paused` or `MinFreeDiskBytes` would be off without a word.
        let unknown = (config.unknown.keys())
            .chain(config.limits.iter().flat_map(|it| it.unknown.keys()))
            .chain(config.workspace_gc.iter().flat_map(|it| it.unknown.keys()));
        for key in unknown {
            let is_meant = |known: &&str| known != key && known.eq_ignore_ascii_case(key);
            if let Some(known) = KEYS.split_whitespace().find(is_meant) {
                bail!("`{key}` must be spelled `{known}`");
            }
        }
        Ok(config)
    }

    pub fn secret(&self) -> Result<SecretString> {
        match &self.secret {
            _ if self.is_secret_in_keychain() => keychain(self.node_id)
                .and_then(|entry| entry.get_password())
                .map(SecretString::from)
                .context("cannot read the node's secret from the OS keychain; is it unlocked?"),
            Some(secret) => Ok(secret.clone().into()),
            None => bail!("the config holds no secret; enroll again"),
        }
    }

    pub fn is_secret_in_keychain(&self) -> bool {
        self.secret_storage == Some(SecretStorage::Keychain)
    }

    pub fn is_paused(&self) -> bool {
        self.paused.unwrap_or(false)
    }

    pub fn is_quarantined(&self) -> bool {
        self.r#unsafe.as_ref().is_some_and(|mark| *mark != Value::Bool(false))
    }

    pub fn set_quarantine(&mut self, reason: Option<&str>) {
        let mark = |reason| serde_json::json!({"since": jiff::Timestamp::now(), "reason": reason});
        self.r#unsafe = reason.map(mark);
    }
}

fn keychain(node_id: Uuid) -> keyring::Result<keyring::Entry> {
    keyring::Entry::new(KEYCHAIN_SERVICE, &node_id.to_string())
}

#[derive(Debug, thiserror::Error)]
#[error("this node is not enrolled; run `fleet-node enroll`")]
pub struct NotEnrolled;

#[derive(Clone)]
pub struct ConfigFile(pub PathBuf);

impl ConfigFile {
    pub fn locate() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let base = variable(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" })
            .or_else(|| Some(env::home_dir()?.join(".config")));
        let path = variable("EVER_WORKS_NODE_CONFIG")
            .or_else(|| Some(base?.join("ever-works-node").join("node-config.json")))
            .context("there is no home directory; set EVER_WORKS_NODE_CONFIG")?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn read(&self) -> Result<Option<Config>> {
        let read = || {
            let is_there = self.0.try_exists()?;
            is_there.then(|| Config::parse(&files::read_text(&self.0, MAX_KIBIBYTES)?)).transpose()
        };
        read().with_context(|| format!("cannot read {}", self.0.display()))
    }

    pub fn enrolled(&self) -> Result<Config> {
        Ok(self.read()?.ok_or(NotEnrolled)?)
    }

    pub fn write(&self, config: &Config) -> Result<()> {
        files::write_private(&self.0, &serde_json::to_vec_pretty(config)?)
    }

    pub fn update(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let mut config = self.enrolled()?;
        change(&mut config);
        self.write(&config)
    }

    pub fn remove(&self, config: &Config) -> Result<()> {
        fs::remove_file(&self.0).with_context(|| format!("cannot remove {}", self.0.display()))?;
        if config.is_secret_in_keychain() {
            let removed = keychain(config.node_id).and_then(|entry| entry.delete_credential());
            removed.context("cannot remove the node's secret from the OS keychain")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn with(rest: &str) -> String {
        format!(r#"{{"apiUrl":"https://fleet.example","nodeId":"{}",{rest}}}"#, Uuid::nil())
    }

    #[rstest]
    #[case(with(r#""Paused":true"#), "`Paused` must be spelled `paused`")]
    #[case(with(r#""limits":{"maxcpupercent":5}"#), "must be spelled `maxCpuPercent`")]
    #[case(with(r#""workspaceGc":{"MaxCount":5}"#), "must be spelled `maxCount`")]
    #[case(with(r#""limits":{"maxCpuPercent":"5"}"#), "limits.maxCpuPercent: invalid type")]
    #[case(with(r#""version":2"#), "a later release wrote it")]
    #[case("\u{feff}\r\n".into(), "it is empty")]
    #[case("{\0}\0".into(), "save it as UTF-8")]
    #[case(" ".repeat(1024 * 1024 + 1), "it is over 1024 KiB")]
    fn a_refusal_names_its_cause(#[case] text: String, #[case] cause: &str) {
        let dir = tempfile::tempdir().unwrap();
        let file = ConfigFile(dir.path().join("node-config.json"));
        fs::write(&file.0, text).unwrap();
        let error = format!("{:#}", file.read().err().unwrap());
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn a_config_without_a_version_opens_and_survives_an_update() {
        let stored = serde_json::json!({
            "apiUrl": "https://fleet.example/", "nodeId": Uuid::nil(), "secret": "0123456789abcdef",
            "kind": "node", "capabilities": ["terminal"], "heartbeatIntervalMs": 60000,
            "enrolledAt": "2026-10-08T12:00:00.000Z", "paused": true,
            "limits": {"maxConcurrentJobs": 2, "minFreeDiskBytes": null, "addedLater": 1},
            "workspaceGc": {"addedLater": 2},
        });
        let dir = tempfile::tempdir().unwrap();
        let file = ConfigFile(dir.path().join("node-config.json"));
        fs::write(&file.0, format!("\u{feff}{stored:#}\n").replace('\n', "\r\n")).unwrap();

        assert_eq!(file.enrolled().unwrap().limits.unwrap().disk_floor(), None);
        file.update(|_| ()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(&file.0).unwrap()).unwrap(), stored);
    }
}
