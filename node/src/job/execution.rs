//! The model step of a job.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::names::{Between, Instructions, ModelId, ServerName, VariableName};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub provider: Provider,
    pub instructions: Instructions,
    pub model: Option<ModelId>,
    pub effort: Option<Effort>,
    permission_mode: Option<PermissionMode>,
    skip_permissions: Option<bool>,
    timeout_sec: Option<Between<60, 1800>>,
    pub max_budget_usd: Option<Budget>,
    pub env_passthrough: VariableNames,
    pub env_grants: VariableNames,
}

impl Execution {
    pub fn permission_mode(&self) -> PermissionMode {
        self.permission_mode.unwrap_or(PermissionMode::AcceptEdits)
    }

    pub fn skips_permissions(&self) -> bool {
        self.skip_permissions.unwrap_or(false)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_sec.map_or(1200, Between::get))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Provider {
    ClaudeCode,
    Codex,
}

#[derive(Clone, Copy, Debug, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum PermissionMode {
    AcceptEdits,
    DontAsk,
    Plan,
    Default,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Budget(f64);

impl Budget {
    pub fn to_argument(self) -> String {
        format!("{:.2}", self.0.max(0.01))
    }
}

impl TryFrom<f64> for Budget {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars > 0.0 && dollars <= 500.0 {
            Ok(Self(dollars))
        } else {
            Err("must be above 0 and at most 500")
        }
    }
}

/// A value that the protocol has a node ignore when it is malformed.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    Valid(T),
    Ignored(IgnoredAny),
}

/// The first 32 distinct, valid names of a list.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Option<Vec<Lenient<VariableName>>>")]
pub struct VariableNames(Vec<VariableName>);

impl VariableNames {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }
}

impl From<Option<Vec<Lenient<VariableName>>>> for VariableNames {
    fn from(entries: Option<Vec<Lenient<VariableName>>>) -> Self {
        let mut names = Self::default();
        for entry in entries.into_iter().flatten() {
            if let Lenient::Valid(name) = entry
                && names.0.len() < 32
                && !names.contains(&name)
            {
                names.0.push(name);
            }
        }
        names
    }
}

#[derive(Debug, Deserialize)]
pub struct Mcp(Lenient<McpPlan>);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct McpPlan {
    enabled: bool,
    server_url: String,
    server_name: ServerName,
}

impl Mcp {
    /// `None` unless the plan asks for a bridge in exactly the expected shape.
    pub fn server_name(&self) -> Option<&ServerName> {
        match &self.0 {
            Lenient::Valid(plan) if plan.enabled && !plan.server_url.is_empty() => {
                Some(&plan.server_name)
            }
            _ => None,
        }
    }
}
