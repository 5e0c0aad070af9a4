//! The node's config file, and the secret that belongs with it.

mod file;
#[cfg(feature = "keychain")]
mod keychain;
mod policy;
mod settings;

use std::{env, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use serde_with::{rust::double_option, skip_serializing_none};
use url::Url;
use uuid::Uuid;

pub use file::{ConfigFile, NotEnrolled};
pub use policy::ExecutionPolicy;
pub use settings::{Allowed, Settings};

const VERSION: u32 = 1;
const DEFAULT_DISK_FLOOR_BYTES: u64 = 2 * 1024 * 1024 * 1024;

/// Every key that this release reads, at any depth.
const KEYS: &[&str] = &[
    "version",
    "apiUrl",
    "nodeId",
    "secret",
    "secretStorage",
    "name",
    "extraCapabilities",
    "heartbeatIntervalMs",
    "allowInsecureHttp",
    "limits",
    "workspaceRoot",
    "workspaceGc",
    "paused",
    "unsafe",
    "maxConcurrentJobs",
    "maxCpuPercent",
    "maxMemoryMb",
    "minFreeDiskBytes",
    "maxAgeDays",
    "maxCount",
    "cache",
    "allowHost",
    "allowPrivateHost",
    "allowRead",
    "env",
    "secretHost",
    "reveal",
    "hold",
    "credential",
    "notCredential",
    "capabilitySelection",
    "executionPolicy",
    "allowShellCommands",
    "allowSkipPermissions",
    "allowMcpBridge",
    "restrictedMode",
];

/// What other nodes and later releases store. It is written back untouched.
type Unknown = Map<String, Value>;

/// An enrolled node's identity and settings.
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
    /// If given, the only detected tags to offer, besides those of the system.
    pub capability_selection: Option<Vec<String>>,
    pub execution_policy: Option<ExecutionPolicy>,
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

impl Config {
    /// Puts the secret in the OS keychain where there is one, and otherwise in the config.
    pub fn new(api_url: Url, node_id: Uuid, secret: &SecretString) -> Self {
        let in_keychain = !is_keychain_disabled() && keychain::store(node_id, secret).is_ok();
        let storage = if in_keychain { SecretStorage::Keychain } else { SecretStorage::File };
        Self {
            version: Some(VERSION),
            api_url,
            node_id,
            secret: (!in_keychain).then(|| secret.expose_secret().to_owned()),
            secret_storage: Some(storage),
            name: None,
            extra_capabilities: None,
            capability_selection: None,
            execution_policy: None,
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

    /// The node's secret, from wherever it is stored.
    pub fn secret(&self) -> Result<SecretString> {
        if self.is_secret_in_keychain() {
            return keychain::read(self.node_id)
                .context("cannot read the node's secret from the OS keychain; is it unlocked?");
        }
        let secret = self.secret.clone().context("the config holds no secret; enroll again")?;
        Ok(secret.into())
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

    /// Marks the node as quarantined for `reason` or, given none, clears the mark.
    pub fn set_quarantine(&mut self, reason: Option<&str>) {
        self.r#unsafe = reason.map(|reason| json!({"since": Timestamp::now(), "reason": reason}));
    }

    fn parse(text: &str) -> Result<Self> {
        let config: Self = parse_json(text)?;
        let in_limits = config.limits.iter().flat_map(|limits| limits.unknown.keys());
        let in_retention =
            config.workspace_gc.iter().flat_map(|retention| retention.unknown.keys());
        let in_policy = config.execution_policy.iter().flat_map(ExecutionPolicy::keys);
        refuse_keys_in_the_wrong_case(in_limits.chain(in_retention).chain(in_policy))?;
        Ok(config)
    }
}

fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))?)
}

fn check_version(version: Option<u32>) -> Result<()> {
    ensure!(version.unwrap_or(1) <= VERSION, "a later release wrote it");
    Ok(())
}

/// `Paused` would be kept as an unknown key, and the owner would not learn that it does nothing.
fn refuse_keys_in_the_wrong_case<'a>(unknown: impl Iterator<Item = &'a String>) -> Result<()> {
    for key in unknown {
        let meant = KEYS.iter().find(|known| *known != key && known.eq_ignore_ascii_case(key));
        if let Some(meant) = meant {
            bail!("`{key}` must be spelled `{meant}`");
        }
    }
    Ok(())
}

/// How busy the machine may be for the node to take another job.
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
    /// The bytes that must be free, if any.
    pub fn disk_floor(&self) -> Option<u64> {
        self.min_free_disk_bytes.unwrap_or(Some(DEFAULT_DISK_FLOOR_BYTES))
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

impl Retention {
    pub fn expiry(&self) -> fleet_git::Expiry {
        fleet_git::Expiry { max_age_days: self.max_age_days, max_count: self.max_count }
    }
}

fn is_keychain_disabled() -> bool {
    env::var("EVER_WORKS_NODE_DISABLE_KEYCHAIN")
        .is_ok_and(|value| ["1", "true", "yes"].contains(&value.to_lowercase().trim()))
}

/// A build without the feature behaves as on a machine that has no keychain.
#[cfg(not(feature = "keychain"))]
mod keychain {
    use super::{Result, SecretString, Uuid, bail};

    const ABSENT: &str = "this node was built without the feature `keychain`";

    pub fn store(_: Uuid, _: &SecretString) -> Result<()> {
        bail!(ABSENT)
    }

    pub fn read(_: Uuid) -> Result<SecretString> {
        bail!(ABSENT)
    }

    pub fn remove(_: Uuid) -> Result<()> {
        bail!(ABSENT)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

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
