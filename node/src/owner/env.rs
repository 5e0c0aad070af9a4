//! `env-scrub` and `isolated-home`: a child's environment is built from nothing.

use std::{collections::BTreeMap, env, path::Path};

use fleet_git::Git;
use fleet_secrets::url_passwords;

use super::child_env::ChildEnv;
use crate::job::VariableNames;

/// What every program gets. Caches and credential stores (`CARGO_HOME`, `GOPATH`, `COREPACK_HOME`,
/// `PNPM_HOME`) are left out, so that they default to the run's own home.
const HARMLESS: &[&str] = &[
    // The session.
    "PATH",
    "SHELL",
    "USER",
    "LOGNAME",
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "CI",
    // Windows.
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "COMSPEC",
    "PATHEXT",
    "WINDIR",
    "ALLUSERSPROFILE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "COMMONPROGRAMFILES",
    "PUBLIC",
    "USERNAME",
    "COMPUTERNAME",
    "NUMBER_OF_PROCESSORS",
    "PROCESSOR_ARCHITECTURE",
    "OS",
    // Corporate proxies and certificates.
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    // Toolchains.
    "NODE_ENV",
    "NODE_VERSION",
    "NODE_OPTIONS",
    "NVM_DIR",
    "NVM_BIN",
    "VOLTA_HOME",
    "BUN_INSTALL",
    "JAVA_HOME",
    "GOROOT",
    "RUSTUP_HOME",
    "DOTNET_ROOT",
    "VIRTUAL_ENV",
    "PYENV_ROOT",
];
/// The parts of the locale, such as `LC_TIME`.
const HARMLESS_PREFIXES: &[&str] = &["LC_"];
/// A name with one of these in it is not harmless, whatever it starts with.
const SECRET_NAME_PARTS: &[&str] = &[
    "SECRET",
    "TOKEN",
    "KEY",
    "PASSWORD",
    "PASSWD",
    "CREDENTIAL",
    "DSN",
    "DATABASE_URL",
    "CONNECTION",
];

/// The node's and the platform's own credentials. No job gets them, whatever it asks.
const UNGRANTABLE_PREFIXES: &[&str] =
    &["FLEET_", "EVER_WORKS_", "PLUGIN_", "AUTH_", "BETTER_AUTH_", "PLATFORM_"];

/// The services of a platform that may run on the same machine. A project may use the same names,
/// so a job can have them, but only as a grant.
const GRANT_ONLY_PREFIXES: &[&str] = &[
    "DATABASE_",
    "TRIGGER_",
    "SMTP_",
    "RESEND_",
    "MAILER_",
    "STRIPE_",
    "SENTRY_",
    "POSTHOG_",
    "JITSU_",
    "TWENTY_CRM_",
    "K8S_",
    "STORAGE_",
    "AWS_",
    "REDIS_",
    "S3_",
    "MINIO_",
    "GH_",
    "GOOGLE_",
    "FACEBOOK_",
    "LINKEDIN_",
];

/// Toolchain managers that look for themselves under the home, unless a variable says where they
/// are. A run has another home, so the node sets that variable.
const FOUND_VIA_HOME: [(&str, &str); 2] = [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")];

const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Each variable that names a per-user directory, with that directory's path below the home.
pub const HOME_PLACES: [(&str, &[&str]); 8] = [
    ("HOME", &[]),
    ("USERPROFILE", &[]),
    ("APPDATA", &["AppData", "Roaming"]),
    ("LOCALAPPDATA", &["AppData", "Local"]),
    ("XDG_CACHE_HOME", &[".cache"]),
    ("XDG_CONFIG_HOME", &[".config"]),
    ("XDG_DATA_HOME", &[".local", "share"]),
    ("XDG_STATE_HOME", &[".local", "state"]),
];

/// The node's own environment. Names compare without case.
pub struct OwnerEnv(BTreeMap<String, String>);

impl FromIterator<(String, String)> for OwnerEnv {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(variables: T) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl OwnerEnv {
    /// This process's variables, less those that are not Unicode.
    pub fn capture() -> Self {
        let mut variables = BTreeMap::new();
        for (name, value) in env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                variables.insert(name, value);
            }
        }

        for (name, below_home) in FOUND_VIA_HOME {
            if let Some(dir) = env::home_dir().map(|home| home.join(below_home))
                && dir.is_dir()
            {
                variables.entry(name.into()).or_insert_with(|| dir.display().to_string());
            }
        }
        Self(variables)
    }

    /// `None` if unset or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.trim().is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// The variable of just this spelling, even if it is blank. Windows has one spelling of each.
    pub fn exactly(&self, name: &str) -> Option<&str> {
        if cfg!(windows) { self.get(name) } else { self.0.get(name).map(String::as_str) }
    }

    /// The variables that have one of `names`, as the owner spells them.
    pub fn among(&self, names: &[&str]) -> Vec<(String, String)> {
        self.select(|name, _| is_among(name, names)).into_iter().collect()
    }

    /// `PATH` without relative entries, which would find programs in the repository.
    pub fn search_path(&self) -> String {
        let path = self.get("PATH").unwrap_or(DEFAULT_SEARCH_PATH);
        let absolute = env::join_paths(env::split_paths(path).filter(|dir| dir.is_absolute()));
        absolute.unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The Git on the owner's `PATH`, set up for the owner's network.
    pub async fn find_git(&self) -> anyhow::Result<Git> {
        Ok(Git::find(self.search_path(), |names| self.among(names)).await?)
    }

    /// The variables that a job asked for by name and may have.
    pub fn requested(&self, passthrough: &VariableNames, grants: &VariableNames) -> ChildEnv {
        ChildEnv(self.select(|name, _| {
            let is_passed = passthrough.contains(name) && !has_prefix(name, GRANT_ONLY_PREFIXES);
            (is_passed || grants.contains(name)) && !has_prefix(name, UNGRANTABLE_PREFIXES)
        }))
    }

    /// Adds the harmless variables to `requested`, and points every per-user place into the run.
    pub fn for_child(&self, requested: ChildEnv, home: &Path, temp: &Path) -> ChildEnv {
        let mut env = ChildEnv(self.select(is_harmless));
        env.0.extend(requested.0);

        env.set("PATH", self.search_path());
        env.set("CI", self.get("CI").unwrap_or("1"));
        // Windows would otherwise look for a program in the repository before it looks on `PATH`.
        env.set("NoDefaultCurrentDirectoryInExePath", "1");

        for name in ["TEMP", "TMP", "TMPDIR"] {
            env.set(name, temp.display());
        }
        move_home(&mut env, home);
        env
    }

    fn select(&self, is_wanted: impl Fn(&str, &str) -> bool) -> BTreeMap<String, String> {
        let mut selected = self.0.clone();
        selected.retain(|name, value| is_wanted(name, value));
        selected
    }
}

/// A listed variable is still withheld if it seems to hold a secret, as a proxy's address may.
fn is_harmless(name: &str, value: &str) -> bool {
    let is_listed = is_among(name, HARMLESS) || has_prefix(name, HARMLESS_PREFIXES);
    let capitals = name.to_ascii_uppercase();
    let is_secret_shaped = SECRET_NAME_PARTS.iter().any(|part| capitals.contains(part));
    is_listed && !is_secret_shaped && url_passwords(name, value).is_empty()
}

fn move_home(env: &mut ChildEnv, home: &Path) {
    for (name, below_home) in HOME_PLACES {
        let mut place = home.to_owned();
        place.extend(below_home);
        env.set(name, place.display());
    }

    // Windows also has the home in two parts, such as `C:` and the rest.
    let home = home.display().to_string();
    let drive_length = if home.get(1..2) == Some(":") { 2 } else { 0 };
    let (drive, rest) = home.split_at(drive_length);
    env.set("HOMEDRIVE", drive);
    env.set("HOMEPATH", rest);
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    let name = name.to_ascii_uppercase();
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("LANG", "C", "", "", true)]
    #[case("lc_time", "C", "", "", true)]
    #[case("LC_TOKEN", "x", "", "", false)]
    #[case("EDITOR", "vi", "", "", false)]
    #[case("ALL_PROXY", "http://me:pw@proxy.example", "", "", false)]
    #[case("https_proxy", "me:pw@proxy.example:8080", "", "", false)]
    #[case("https_proxy", "proxy.example:8080", "", "", true)]
    #[case("JAVA_HOME", r"C:\Users\me@corp\jdk", "", "", true)]
    #[case("Npm_Token", "x", "NPM_TOKEN", "", true)]
    #[case("aws_secret", "x", "AWS_SECRET", "", false)]
    #[case("AWS_SECRET", "x", "", "aws_secret", true)]
    #[case("fleet_secret", "x", "FLEET_SECRET", "FLEET_SECRET", false)]
    fn admits(
        #[case] name: &str,
        #[case] value: &str,
        #[case] passed: &str,
        #[case] granted: &str,
        #[case] expected: bool,
    ) {
        let names = |name| serde_json::from_value(serde_json::json!([name])).unwrap();
        let owner = OwnerEnv::from_iter([(name.to_owned(), value.to_owned())]);
        let requested = owner.requested(&names(passed), &names(granted));
        let env = owner.for_child(requested, "/home".as_ref(), "/temp".as_ref());
        assert_eq!(env.0.contains_key(name), expected);
    }
}
