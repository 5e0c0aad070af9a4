//! How a CLI is logged in, and what its provider says of an account.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::catalogue::Login;

/// A provider's accounts, as one CLI uses them.
pub(crate) struct Accounts {
    /// The host name of the provider's token refresh endpoint.
    pub host: &'static str,
    /// Builds the CLI's environment variables and login file for one login method.
    pub log_in: fn(Login, &Secrets) -> LoggedIn,
    /// The claims that the CLI reads from an access token.
    pub claims: fn() -> Value,
    /// The fields of a token refresh response other than the new tokens and their lifetime.
    pub with_a_refresh: fn() -> Value,
    /// The provider's response about a token's owner, if the path is an identity endpoint.
    pub identity: fn(&str) -> Option<Value>,
}

/// The secrets that a world has made up for logging in. All the CLIs share them.
pub(crate) struct Secrets {
    /// An API key or an access token, which the model API accepts unless it has expired.
    pub key: String,
    /// A refresh token, or whichever second credential the login method has.
    pub second: String,
    /// When the key expires, in seconds since 1970.
    pub expiry: u64,
}

impl Secrets {
    /// Expiry times for a valid token (the start of 2100) and an expired one (the start of 2020).
    pub const FAR_FUTURE: u64 = 4_102_444_800;
    pub const PAST: u64 = 1_577_836_800;
}

#[derive(Default)]
pub(crate) struct LoggedIn {
    pub variables: Vec<(&'static str, String)>,
    /// The content of the CLI's login file.
    pub file: Option<Value>,
}

impl LoggedIn {
    pub(super) fn by_variable(name: &'static str, value: &str) -> Self {
        Self { variables: vec![(name, value.to_owned())], file: None }
    }

    pub(super) fn by_file(content: Value) -> Self {
        Self { variables: Vec::new(), file: Some(content) }
    }
}

/// An unsigned JWT that every CLI accepts as an access token. `signature` makes it unique.
pub(crate) fn access_token(expiry: u64, signature: &str) -> String {
    let mut claims = json!({"exp": expiry});
    for cli in super::all() {
        for (name, value) in (cli.accounts.claims)().as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
    }
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    format!("{}.{}.{signature}", encode(json!({"alg": "none"})), encode(claims))
}
