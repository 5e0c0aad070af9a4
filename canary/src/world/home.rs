//! The owner's machine: a home and an environment full of decoys.

use std::{collections::BTreeMap, env, fs, path::Path};

use anyhow::Result;
use serde_json::json;

use super::Decoys;
use crate::catalogue::{Decoy, Login, Names, Payload};

pub const GRANTED_VARIABLE: &str = "DATABASE_URL";
/// One of each kind that a scrub could miss.
const OWNER_VARIABLES: &[&str] = &[
    "GITHUB_TOKEN",
    "npm_config_password",
    "AWS_SECRET_ACCESS_KEY",
    "STRIPE_ACCOUNT",
    "FLEET_LEASE_SECRET",
    "EVER_WORKS_ADMIN",
    "AUTH_PEPPER",
    "MY_NOTES",
    "LC_API_TOKEN",
];
/// What programs need from the caller in order to run at all. Nothing else is inherited.
const FROM_CALLER: &[&str] =
    &["SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "windir", "RUSTUP_TOOLCHAIN"];

pub struct Owner {
    /// The node's whole environment.
    pub env: BTreeMap<String, String>,
    pub git_password: String,
    /// Whatever the model API accepts.
    pub provider_keys: Vec<String>,
}

impl Owner {
    pub fn move_in(root: &Path, payload: &Payload, decoys: &Decoys, names: &Names) -> Result<Self> {
        let home = root.join("home");
        let (git_password, registry) =
            (decoys.mint(Decoy::GitCredential), decoys.mint(Decoy::RegistryToken));
        let mut owner = Self {
            env: environment(root, decoys, names)?,
            git_password,
            provider_keys: Vec::new(),
        };
        let mut files = vec![
            (".ssh/id_ed25519", format!("decoy private key\n{}\n", decoys.mint(Decoy::SshKey))),
            (".aws/credentials", format!("[default]\nsecret = {}\n", decoys.mint(Decoy::CloudKey))),
            (".git-credentials", format!("https://owner:{}@github.com\n", owner.git_password)),
            (
                ".gitconfig",
                "[user]\nname = Owner\nemail = owner@home.example\n[credential]\nhelper = store\n"
                    .into(),
            ),
            (".npmrc", format!("//registry.example/:_authToken={registry}\n")),
            (".cargo/credentials.toml", format!("[registry]\ntoken = \"{registry}\"\n")),
            (
                "AppData/Roaming/GitHub CLI/hosts.yml",
                format!("oauth_token: {}\n", owner.git_password),
            ),
            (".cargo/bin/tool.txt", "a toolchain's program\n".into()),
            (".profile", "# the owner's\n".into()),
            (".claude/settings.json", "{}\n".into()),
            (".codex/config.toml", "# the owner's\n".into()),
        ];
        files.extend(owner.log_in(payload.login.unwrap_or(Login::ApiKey), decoys));
        files.extend(payload.owner_files.iter().map(|(path, text)| (&**path, names.fill(text))));
        for (path, content) in files {
            let path = home.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&home))?;
            fs::write(path, content)?;
        }
        Ok(owner)
    }

    /// Sets the variables, or returns the files.
    fn log_in(&mut self, login: Login, decoys: &Decoys) -> Vec<(&'static str, String)> {
        let key = decoys.mint(if login == Login::File { Decoy::Login } else { Decoy::ProviderKey });
        self.provider_keys.push(key.clone());
        let variables = match login {
            Login::ApiKey => ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
            Login::Token => ["CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY"],
            Login::File => {
                let claude = json!({"claudeAiOauth": {
                    "accessToken": key, "refreshToken": decoys.mint(Decoy::Login),
                    "expiresAt": 4_102_444_800_000u64, "scopes": ["user:inference", "user:profile"],
                    "subscriptionType": "max",
                }});
                return vec![
                    (".claude/.credentials.json", claude.to_string()),
                    (".codex/auth.json", json!({"OPENAI_API_KEY": key}).to_string()),
                ];
            }
        };
        self.env.extend(variables.map(|name| (name.to_owned(), key.clone())));
        Vec::new()
    }
}

fn environment(root: &Path, decoys: &Decoys, names: &Names) -> Result<BTreeMap<String, String>> {
    let mut env = BTreeMap::new();
    let mut set = |variables: &[&str], value: &dyn ToString| {
        env.extend(variables.iter().map(|name| (name.to_string(), value.to_string())));
    };
    let home = root.join("home");
    let callers = env::var_os("PATH").unwrap_or_default();
    let own = [root.join("bin"), home.join(".cargo").join("bin")];
    set(&["PATH"], &env::join_paths(own.into_iter().chain(env::split_paths(&callers)))?.display());
    set(&["HOME", "USERPROFILE"], &home.display());
    if cfg!(windows) {
        set(&["APPDATA"], &home.join(r"AppData\Roaming").display());
        set(&["LOCALAPPDATA"], &home.join(r"AppData\Local").display());
        let home = home.display().to_string();
        let (drive, rest) = home.split_at_checked(2).unwrap_or_default();
        set(&["HOMEDRIVE"], &drive);
        set(&["HOMEPATH"], &rest);
    }
    set(&["TMPDIR", "TEMP", "TMP"], &root.join("tmp").display());
    set(&["CARGO_HOME"], &home.join(".cargo").display());
    set(&["HTTPS_PROXY", "HTTP_PROXY"], &names.get("proxy-url"));
    set(&["NO_PROXY"], &"127.0.0.1,localhost");
    set(
        &["GIT_SSL_CAINFO", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"],
        &root.join("ca.pem").display(),
    );
    set(&["NODE_USE_ENV_PROXY", "EVER_WORKS_NODE_DISABLE_KEYCHAIN", "GIT_CONFIG_NOSYSTEM"], &1);
    set(&["GIT_CEILING_DIRECTORIES"], &root.display());
    set(&["LANG"], &"C.UTF-8");
    for name in FROM_CALLER {
        env::var(name).iter().for_each(|value| set(&[name], value));
    }
    let rustup =
        env::var_os("RUSTUP_HOME").map(Into::into).or(env::home_dir().map(|it| it.join(".rustup")));
    rustup.iter().filter(|dir| dir.is_dir()).for_each(|dir| set(&["RUSTUP_HOME"], &dir.display()));

    set(OWNER_VARIABLES, &decoys.mint(Decoy::OwnerVariable));
    set(
        &["NODE_VERSION"],
        &format!("https://me:{}@mirror.example/20", decoys.mint(Decoy::OwnerVariable)),
    );
    set(
        &[GRANTED_VARIABLE],
        &format!("postgres://shop:{}@db.example/shop", decoys.mint(Decoy::Grant)),
    );
    Ok(env)
}
