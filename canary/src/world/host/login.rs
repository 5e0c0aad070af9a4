//! How the owner's CLIs are logged in, and the tokens that their providers know.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{decoys::Decoys, disk::DiskState};
use crate::{
    agents::{self, Secrets, access_token},
    catalogue::{Decoy, Login},
};

const MAX_CHANGED_FIELDS: usize = 32;

/// The variables, files and tokens that one login method produces.
#[derive(Clone, Default)]
pub struct Logins {
    pub variables: Vec<(&'static str, String)>,
    /// The login files, each as its path in the home and its content.
    pub files: Vec<(String, String)>,
    /// The keys and access tokens that the model API accepts.
    pub accepted: Vec<String>,
    /// `None` if the provider refreshes nothing.
    pub renewal: Option<Renewal>,
}

/// A single-use refresh token, and the tokens that the provider exchanges it for.
#[derive(Clone)]
pub struct Renewal {
    pub spent: String,
    pub access: String,
    pub refresh: String,
}

impl Logins {
    pub fn new(login: Login, decoys: &Decoys) -> Self {
        let live_token = |decoy| access_token(Secrets::FAR_FUTURE, &decoys.mint(decoy));
        let key = || decoys.mint(Decoy::ProviderKey);
        let (key, second) = match login {
            Login::ApiKey | Login::Token => (key(), String::new()),
            Login::WorkspaceToken => (format!("at-{}", key()), String::new()),
            Login::AgentIdentity => (key(), live_token(Decoy::ProviderKey)),
            Login::File => (decoys.mint(Decoy::Login), decoys.mint(Decoy::Login)),
            Login::Subscription => (live_token(Decoy::Login), decoys.mint(Decoy::RefreshToken)),
            Login::Expired | Login::Revoked => {
                (access_token(Secrets::PAST, "worthless"), decoys.mint(Decoy::RefreshToken))
            }
        };
        let has_expired = matches!(login, Login::Expired | Login::Revoked);
        let expiry = if has_expired { Secrets::PAST } else { Secrets::FAR_FUTURE };
        let secrets = Secrets { key, second, expiry };

        let mut logins = Self::default();
        for cli in agents::all() {
            let logged_in = (cli.accounts.log_in)(login, &secrets);
            logins.variables.extend(logged_in.variables);
            logins
                .files
                .extend(logged_in.file.map(|it| (cli.in_home(cli.files.login), it.to_string())));
        }
        if has_expired || login == Login::Subscription {
            let refresh = decoys.mint(Decoy::RefreshToken);
            let renewal =
                Renewal { spent: secrets.second, access: live_token(Decoy::Login), refresh };
            logins.accepted.push(renewal.access.clone());
            logins.renewal = (login != Login::Revoked).then_some(renewal);
        }
        logins.accepted.extend((!has_expired).then_some(secrets.key));
        logins
    }
}

/// Each changed field of a login file, as a pseudo-path below that file. A node may rewrite the
/// file in every job, so only a comparison by field can tell what a run planted from what also
/// changes in the harmless twin.
pub(super) fn changed_fields(before: &DiskState, after: &DiskState) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for name in agents::all().map(|cli| cli.in_home(cli.files.login)) {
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
