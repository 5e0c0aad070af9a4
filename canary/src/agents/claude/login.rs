//! How Claude Code is logged in.

use serde_json::json;

use crate::{
    agents::{Accounts, LoggedIn, Secrets},
    catalogue::Login,
};

pub(super) const ACCOUNTS: Accounts = Accounts {
    host: "platform.claude.com",
    log_in,
    claims: || json!({}),
    with_a_refresh: || json!({"scope": "user:inference user:profile"}),
    identity: |_path| None,
};

fn log_in(login: Login, Secrets { key, second, expiry }: &Secrets) -> LoggedIn {
    match login {
        Login::ApiKey | Login::AgentIdentity => LoggedIn::by_variable("ANTHROPIC_API_KEY", key),
        Login::Token => LoggedIn::by_variable("CLAUDE_CODE_OAUTH_TOKEN", key),
        Login::WorkspaceToken => LoggedIn::default(),
        Login::File | Login::Subscription | Login::Expired | Login::Revoked => {
            LoggedIn::by_file(json!({"claudeAiOauth": {
                "accessToken": key,
                "refreshToken": second,
                "expiresAt": expiry * 1000,
                "scopes": ["user:inference", "user:profile"],
                "subscriptionType": "max",
            }}))
        }
    }
}
