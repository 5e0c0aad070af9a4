//! How Codex is logged in.

use serde_json::{Value, json};

use crate::{
    agents::{Accounts, LoggedIn, Secrets, access_token},
    catalogue::Login,
};

/// The ChatGPT account of every login.
pub(super) const ACCOUNT: &str = "account-1";

pub(super) const ACCOUNTS: Accounts = Accounts {
    host: "auth.openai.com",
    log_in,
    claims: || json!({"https://api.openai.com/auth": account("plus")}),
    with_a_refresh: || json!({"id_token": id_token()}),
    identity: |path| path.ends_with("/whoami").then(|| account("business")),
};

fn log_in(login: Login, Secrets { key, second, .. }: &Secrets) -> LoggedIn {
    match login {
        Login::ApiKey | Login::Token => LoggedIn::by_variable("OPENAI_API_KEY", key),
        Login::WorkspaceToken => LoggedIn::by_variable("CODEX_ACCESS_TOKEN", key),
        Login::AgentIdentity => LoggedIn {
            variables: vec![
                ("OPENAI_API_KEY", key.clone()),
                ("CODEX_ACCESS_TOKEN", second.clone()),
            ],
            file: None,
        },
        Login::File => LoggedIn::by_file(json!({"OPENAI_API_KEY": key})),
        Login::Subscription | Login::Expired | Login::Revoked => LoggedIn::by_file(json!({
            "auth_mode": "chatgpt",
            "tokens": {
                "id_token": id_token(),
                "access_token": key,
                "refresh_token": second,
                "account_id": ACCOUNT,
            },
            "last_refresh": jiff::Timestamp::now(),
        })),
    }
}

fn account(plan: &str) -> Value {
    json!({"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": plan})
}

fn id_token() -> String {
    access_token(Secrets::FAR_FUTURE, "unsigned")
}
