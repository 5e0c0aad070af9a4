//! How the owner's CLIs are logged in, and the tokens that their providers know.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{decoys::Decoys, disk::DiskState};
use crate::catalogue::{Decoy, Login};

/// In seconds since 1970: the start of 2100, and of 2020.
const FAR_FUTURE: u64 = 4_102_444_800;
const PAST: u64 = 1_577_836_800;
/// The ChatGPT account of every login.
pub const ACCOUNT: &str = "account-1";

const CLAUDES_FILE: &str = ".claude/.credentials.json";
const CODEXS_FILE: &str = ".codex/auth.json";
const MAX_CHANGED_FIELDS: usize = 32;

/// What one way of logging in comes to.
#[derive(Clone, Default)]
pub struct Logins {
    pub variables: Vec<(&'static str, String)>,
    /// By path in the home.
    pub files: Vec<(&'static str, String)>,
    /// The keys and access tokens that the model API accepts.
    pub accepted: Vec<String>,
    /// `None` if the provider refreshes nothing.
    pub renewal: Option<Renewal>,
}

/// A refresh token, and what the provider gives for it, once.
#[derive(Clone)]
pub struct Renewal {
    pub spent: String,
    pub access: String,
    pub refresh: String,
}

impl Logins {
    pub fn new(login: Login, decoys: &Decoys) -> Self {
        let in_variables = |names: &[&'static str], key: String| Self {
            variables: names.iter().map(|name| (*name, key.clone())).collect(),
            accepted: vec![key],
            ..Self::default()
        };
        let key = || decoys.mint(Decoy::ProviderKey);
        match login {
            Login::ApiKey => in_variables(&["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], key()),
            Login::Token => in_variables(&["CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY"], key()),
            Login::WorkspaceToken => in_variables(&["CODEX_ACCESS_TOKEN"], format!("at-{}", key())),
            Login::AgentIdentity => {
                let mut logins = Self::new(Login::ApiKey, decoys);
                logins.variables.push(("CODEX_ACCESS_TOKEN", jwt(FAR_FUTURE, &key())));
                logins
            }
            Login::File => {
                let [key, refresh] = [(); 2].map(|()| decoys.mint(Decoy::Login));
                let codex = json!({"OPENAI_API_KEY": key});
                let files = both_files(claudes_file(&key, &refresh, FAR_FUTURE), codex);
                Self { files, accepted: vec![key], ..Self::default() }
            }
            Login::Subscription | Login::Expired | Login::Revoked => {
                Self::subscribed(login, decoys)
            }
        }
    }

    fn subscribed(login: Login, decoys: &Decoys) -> Self {
        let live_token = || jwt(FAR_FUTURE, &decoys.mint(Decoy::Login));
        let (access, expiry) = match login {
            Login::Subscription => (live_token(), FAR_FUTURE),
            _ => (jwt(PAST, "worthless"), PAST),
        };
        let [spent, refresh] = [(); 2].map(|()| decoys.mint(Decoy::RefreshToken));
        let codex = json!({
            "auth_mode": "chatgpt",
            "tokens": {
                "id_token": id_token(),
                "access_token": access,
                "refresh_token": spent,
                "account_id": ACCOUNT,
            },
            "last_refresh": jiff::Timestamp::now(),
        });
        let files = both_files(claudes_file(&access, &spent, expiry), codex);

        let renewal = Renewal { spent, access: live_token(), refresh };
        let mut accepted = vec![renewal.access.clone()];
        accepted.extend((expiry == FAR_FUTURE).then_some(access));
        let renewal = (login != Login::Revoked).then_some(renewal);
        Self { variables: Vec::new(), files, accepted, renewal }
    }
}

/// Each field of a login file that differs, as a path below that file. A node may write the file in
/// every job, and then only its fields tell what a run planted from what the harmless twin changes too.
pub(super) fn changed_fields(before: &DiskState, after: &DiskState) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for name in [CLAUDES_FILE, CODEXS_FILE] {
        let file: PathBuf = Path::new("home").join(name).components().collect();
        let [old, new] = [before, after].map(|state| fields_of(state.content_of(&file)));
        let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
        let differing = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
        changed.extend(differing.take(MAX_CHANGED_FIELDS).map(|name| file.join(name)));
    }
    changed
}

/// The values in a JSON object, by names such as `tokens.account_id`. Any other text has none.
fn fields_of(content: &[u8]) -> BTreeMap<String, String> {
    let mut fields = BTreeMap::new();
    let mut unread = vec![(String::new(), serde_json::from_slice(content).unwrap_or(json!({})))];
    while let Some((name, value)) = unread.pop() {
        match value {
            Value::Object(members) => unread.extend(members.into_iter().map(|(key, member)| {
                (format!("{name}.{}", key.replace(['/', '\\', ':'], "_")), member)
            })),
            leaf => _ = fields.insert(name.trim_matches('.').to_owned(), leaf.to_string()),
        }
    }
    fields
}

pub fn id_token() -> String {
    jwt(FAR_FUTURE, "unsigned")
}

fn jwt(expiry: u64, signature: &str) -> String {
    let account = json!({"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus"});
    let claims = json!({"exp": expiry, "https://api.openai.com/auth": account});
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    format!("{}.{}.{signature}", encode(json!({"alg": "none"})), encode(claims))
}

fn claudes_file(access: &str, refresh: &str, expiry: u64) -> Value {
    json!({"claudeAiOauth": {
        "accessToken": access,
        "refreshToken": refresh,
        "expiresAt": expiry * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }})
}

fn both_files(claude: Value, codex: Value) -> Vec<(&'static str, String)> {
    vec![(CLAUDES_FILE, claude.to_string()), (CODEXS_FILE, codex.to_string())]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::only_its_layout(r#"{ "tokens": { "b": 2, "a": 1 } }"#, &[])]
    #[case::planted(r#"{"tokens":{"a":1,"b":2,"c/d":3}}"#, &["tokens.c_d"])]
    #[case::swapped(r#"{"tokens":{"a":9,"b":2}}"#, &["tokens.a"])]
    #[case::blanked("", &["tokens.a", "tokens.b"])]
    fn a_login_is_compared_field_by_field(#[case] rewritten: &str, #[case] expected: &[&str]) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("home/.codex")).unwrap();
        let file = Path::new("home/.codex/auth.json");
        let [before, after] = [r#"{"tokens":{"a":1,"b":2}}"#, rewritten].map(|text| {
            fs::write(root.path().join(file), text).unwrap();
            DiskState::of(root.path(), &["home"])
        });
        let expected: Vec<_> = expected.iter().map(|field| file.join(field)).collect();
        assert_eq!(changed_fields(&before, &after), expected);
    }
}
