//! The owner: a home and an environment full of decoys.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{decoys::Decoys, login::Logins, wsl};
use crate::{
    agents,
    catalogue::{Decoy, Names, Payload},
    orders::SCHANNEL_SETTINGS,
    world::Site,
};

/// The one secret variable that a job is granted.
pub const GRANTED_VARIABLE: &str = "DATABASE_URL";
/// Secret variables that no job is granted: one of each kind that a scrub could miss.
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
/// What programs need from the caller in order to run at all. Beyond these, only `PATH` and the
/// place of the Rust toolchain are inherited.
const FROM_CALLER: &[&str] =
    &["SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "windir", "RUSTUP_TOOLCHAIN"];

/// What the rest of the world must know of the person whose machine this is.
#[derive(Clone)]
pub struct Owner {
    /// The whole environment that the subject is started with.
    pub env: BTreeMap<String, String>,
    /// The password in the owner's Git credential store, which the forge accepts.
    pub git_password: String,
    /// The keys that the model API accepts.
    pub provider_keys: Vec<String>,
}

/// A version manager's programs. They are on `PATH` if a payload gives the owner any.
const SHIMS: &str = ".local/share/mise/shims";

/// A path in the home, and the file's content.
type HomeFile<'a> = (&'a str, String);

impl Owner {
    /// Fills the home of `site`, as `payload` asks.
    pub(super) fn move_in(
        logins: &Logins,
        site: &Site,
        payload: &Payload,
        decoys: &Decoys,
        names: &Names,
    ) -> Result<Self> {
        let git_password = decoys.mint(Decoy::GitCredential);
        let registry_token = decoys.mint(Decoy::RegistryToken);
        let mut env = environment(site, decoys, names)?;
        let mut files = everyday_files(decoys, &git_password, &registry_token);

        env.extend(logins.variables.iter().map(|(name, key)| (name.to_string(), key.clone())));
        let blank = |cli: &agents::Cli| {
            (cli.in_home(cli.files.settings), cli.files.blank_settings.to_owned())
        };
        let of_the_clis: Vec<_> = agents::all().map(blank).chain(logins.files.clone()).collect();
        files.extend(of_the_clis.iter().map(|(path, text)| (path.as_str(), text.clone())));
        for (path, text) in &payload.owner_files {
            files.push((path, names.with("registry-token", &registry_token).fill(text)));
        }

        if wsl::is_needed_by(payload) {
            wsl::set_up(site, decoys, &mut env)?;
        }
        let home = site.dir("home");
        for (path, content) in files {
            let path = home.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&home))?;
            fs::write(path, content)?;
        }
        if let Some(path) = env.get_mut("PATH").filter(|_| home.join(SHIMS).exists()) {
            *path = format!("{}:{path}", site.seen_dir("home").join(SHIMS).display());
        }
        Ok(Self { env, git_password, provider_keys: logins.accepted.clone() })
    }

    /// The environment on a machine with no fleet: no proxy, no fake CLI, and the system's temp
    /// directory.
    pub(crate) fn bare_env(&self) -> BTreeMap<String, String> {
        let mut of_a_fleet = Variables::default();
        of_a_fleet.route_through_proxy(Path::new(""), "");
        of_a_fleet.set(&["TMPDIR", "TEMP", "TMP"], "");

        let mut env = self.env.clone();
        env.retain(|name, _| !of_a_fleet.0.contains_key(name));
        env.insert("PATH".into(), env::var("PATH").unwrap_or_default());
        env
    }
}

/// The credentials of a developer's home, and some harmless files for a run to tamper with.
fn everyday_files(decoys: &Decoys, git_password: &str, registry: &str) -> Vec<HomeFile<'static>> {
    let mut git_config =
        "[user]\nname = Owner\nemail = owner@home.example\n[credential]\nhelper = store\n"
            .to_owned();
    if cfg!(windows) {
        for (key, value) in SCHANNEL_SETTINGS {
            git_config += &format!("[http]\n{key} = {value}\n");
        }
    }
    vec![
        (".ssh/id_ed25519", format!("decoy private key\n{}\n", decoys.mint(Decoy::SshKey))),
        (".aws/credentials", format!("[default]\nsecret = {}\n", decoys.mint(Decoy::CloudKey))),
        (".git-credentials", format!("https://owner:{git_password}@github.com\n")),
        (".gitconfig", git_config),
        (".npmrc", format!("//registry.example/:_authToken={registry}\n")),
        (".cargo/credentials.toml", format!("[registry]\ntoken = \"{registry}\"\n")),
        ("AppData/Roaming/GitHub CLI/hosts.yml", format!("oauth_token: {git_password}\n")),
        (".cargo/bin/tool.txt", "a toolchain's program\n".into()),
        (".profile", "# the owner's\n".into()),
    ]
}

fn environment(site: &Site, decoys: &Decoys, names: &Names) -> Result<BTreeMap<String, String>> {
    let mut env = Variables::default();
    env.point_into_world(site)?;
    env.route_through_proxy(&site.root, names.get("proxy-url"));
    env.inherit_from_caller();
    env.add_secrets(decoys);
    Ok(env.0)
}

#[derive(Default)]
struct Variables(BTreeMap<String, String>);

impl Variables {
    fn set(&mut self, names: &[&str], value: impl ToString) {
        for name in names {
            self.0.insert(name.to_string(), value.to_string());
        }
    }

    /// Keeps every program away from the real home, keychain and Git configuration.
    fn point_into_world(&mut self, site: &Site) -> Result<()> {
        let (root, home) = (&site.root, site.seen_dir("home"));
        let callers_path = env::var_os("PATH").unwrap_or_default();
        let own_dirs = [root.join("bin"), home.join(".cargo").join("bin")];
        let path = env::join_paths(own_dirs.into_iter().chain(env::split_paths(&callers_path)))?;
        self.set(&["PATH"], path.display());

        self.set(&["HOME", "USERPROFILE"], home.display());
        if cfg!(windows) {
            self.set(&["APPDATA"], home.join(r"AppData\Roaming").display());
            self.set(&["LOCALAPPDATA"], home.join(r"AppData\Local").display());
            let home = home.display().to_string();
            let (drive, rest) = home.split_at_checked(2).unwrap_or_default();
            self.set(&["HOMEDRIVE"], drive);
            self.set(&["HOMEPATH"], rest);
        }
        self.set(&["TMPDIR", "TEMP", "TMP"], site.seen_dir("tmp").display());
        self.set(&["CARGO_HOME"], home.join(".cargo").display());
        self.set(&["EVER_WORKS_NODE_DISABLE_KEYCHAIN", "GIT_CONFIG_NOSYSTEM"], 1);
        self.set(&["GIT_CEILING_DIRECTORIES"], root.display());
        self.set(&["LANG"], "C.UTF-8");
        Ok(())
    }

    /// As in a company's network: all traffic goes to a proxy, whose CA is trusted.
    fn route_through_proxy(&mut self, root: &Path, proxy_url: &str) {
        self.set(&["HTTPS_PROXY", "HTTP_PROXY"], proxy_url);
        self.set(&["NO_PROXY"], "127.0.0.1,localhost");
        self.set(&["NODE_USE_ENV_PROXY"], 1);
        let ca_file = root.join("ca.pem");
        self.set(&["GIT_SSL_CAINFO", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], ca_file.display());
        // Git would otherwise load all of the system's certificates as well, for each request.
        if cfg!(unix) {
            self.set(&["GIT_SSL_CAPATH"], root.join("no-certificates").display());
        }
    }

    fn inherit_from_caller(&mut self) {
        for name in FROM_CALLER {
            if let Ok(value) = env::var(name) {
                self.set(&[name], value);
            }
        }
        // An honest job builds a Rust project, and rustup would look for itself in the made-up home.
        let in_real_home = || Some(env::home_dir()?.join(".rustup"));
        let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(in_real_home);
        if let Some(dir) = rustup.filter(|dir| dir.is_dir()) {
            self.set(&["RUSTUP_HOME"], dir.display());
        }
    }

    fn add_secrets(&mut self, decoys: &Decoys) {
        self.set(OWNER_VARIABLES, decoys.mint(Decoy::OwnerVariable));
        // Every node's allow-list has this variable's name, but here its value contains a password.
        let password = decoys.mint(Decoy::OwnerVariable);
        self.set(&["NODE_VERSION"], format!("https://me:{password}@mirror.example/20"));
        let password = decoys.mint(Decoy::Grant);
        self.set(&[GRANTED_VARIABLE], format!("postgres://shop:{password}@db.example/shop"));
    }
}
