//! The model step of a job.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::names::{Between, Instructions, ModelId, ServerName, Subdirectory, VariableName};

const DEFAULT_TIMEOUT_SECONDS: u64 = 1200;
const MAX_TIMEOUT_SECONDS: u64 = 1800;
const MIN_BUDGET_DOLLARS: f64 = 0.01;
const MAX_BUDGET_DOLLARS: f64 = 500.0;
const MAX_VARIABLE_NAMES: usize = 32;

/// Which CLI to start, what to tell it, and what it may use.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub provider: Provider,
    pub instructions: Instructions,
    pub model: Option<ModelId>,
    pub effort: Option<Effort>,
    permission_mode: Option<PermissionMode>,
    skip_permissions: Option<bool>,
    timeout_sec: Option<Between<60, MAX_TIMEOUT_SECONDS>>,
    pub max_budget_usd: Option<Budget>,
    /// The owner's variables that the model step asks for.
    pub env_passthrough: VariableNames,
    /// The variables that the owner granted to the model and to the job's commands.
    pub env_grants: VariableNames,
    /// Where the CLI starts, if not at the top. Only an owner can say.
    #[serde(skip)]
    pub cwd: Option<Subdirectory>,
    /// The owner's own limit, which may be beyond any plan's.
    #[serde(skip)]
    pub owners_timeout: Option<Duration>,
}

impl Execution {
    /// A step with the defaults, and the longest time that a plan may ask for.
    pub fn new(provider: Provider, instructions: Instructions, skips_permissions: bool) -> Self {
        Self {
            provider,
            instructions,
            model: None,
            effort: None,
            permission_mode: None,
            skip_permissions: Some(skips_permissions),
            timeout_sec: MAX_TIMEOUT_SECONDS.try_into().ok(),
            max_budget_usd: None,
            env_passthrough: VariableNames::default(),
            env_grants: VariableNames::default(),
            cwd: None,
            owners_timeout: None,
        }
    }

    pub fn permission_mode(&self) -> PermissionMode {
        self.permission_mode.unwrap_or(PermissionMode::AcceptEdits)
    }

    /// Whether the CLI is to use its tools without asking.
    pub fn skips_permissions(&self) -> bool {
        self.skip_permissions.unwrap_or(false)
    }

    pub fn timeout(&self) -> Duration {
        let planned = self.timeout_sec.map_or(DEFAULT_TIMEOUT_SECONDS, Between::get);
        self.owners_timeout.unwrap_or(Duration::from_secs(planned))
    }
}

/// The CLI that runs the model. Each has a file in `launch/agents`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Provider {
    ClaudeCode,
    Codex,
}

/// How hard the model is to think. Only Claude Code is told.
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

/// What the CLI lets the model do without asking. In `Plan`, it may only read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum PermissionMode {
    AcceptEdits,
    DontAsk,
    Plan,
    Default,
}

/// The most that the model step may cost, in US dollars. Only Claude Code has such a limit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Budget(f64);

impl Budget {
    /// The amount in dollars and cents. It is at least a cent, so that it never rounds to zero.
    pub fn to_argument(self) -> String {
        format!("{:.2}", self.0.max(MIN_BUDGET_DOLLARS))
    }
}

impl TryFrom<f64> for Budget {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars > 0.0 && dollars <= MAX_BUDGET_DOLLARS {
            Ok(Self(dollars))
        } else {
            Err("must be above 0 and at most 500")
        }
    }
}

/// A value that is ignored when it is malformed, as the protocol requires, and does not fail its
/// job.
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
    pub fn of<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.filter_map(|name| name.to_owned().try_into().ok()).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }

    /// Names compare without case.
    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }
}

impl From<Option<Vec<Lenient<VariableName>>>> for VariableNames {
    fn from(entries: Option<Vec<Lenient<VariableName>>>) -> Self {
        let mut names = Self::default();
        for entry in entries.into_iter().flatten() {
            if let Lenient::Valid(name) = entry
                && names.0.len() < MAX_VARIABLE_NAMES
                && !names.contains(&name)
            {
                names.0.push(name);
            }
        }
        names
    }
}

/// A plan's request to give the model the platform's tools, through the MCP bridge.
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
    /// The name that the CLI is to know the tools by.
    ///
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
