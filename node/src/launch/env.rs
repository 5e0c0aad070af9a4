//! Controls 1 and 2: a child's environment, built from nothing.

use std::{collections::BTreeMap, env, path::Path};

use crate::{
    job::VariableNames,
    report::secrets::{is_secret_shaped, setting_passwords},
};

/// Caches and credential stores (`CARGO_HOME`, `GOPATH`, `COREPACK_HOME`) are left out, so that
/// they default to the run's own home.
const HARMLESS: &str = "PATH SHELL USER LOGNAME TERM TZ LANG LANGUAGE CI \
    SYSTEMROOT SYSTEMDRIVE COMSPEC PATHEXT WINDIR ALLUSERSPROFILE PROGRAMDATA PROGRAMFILES \
    PROGRAMFILES(X86) COMMONPROGRAMFILES PUBLIC USERNAME COMPUTERNAME NUMBER_OF_PROCESSORS \
    PROCESSOR_ARCHITECTURE OS NODE_ENV NODE_VERSION HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    NODE_OPTIONS NODE_EXTRA_CA_CERTS NVM_DIR NVM_BIN VOLTA_HOME PNPM_HOME BUN_INSTALL JAVA_HOME \
    GOROOT RUSTUP_HOME DOTNET_ROOT VIRTUAL_ENV PYENV_ROOT SSL_CERT_FILE SSL_CERT_DIR \
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
const UNGRANTABLE: &str = "FLEET_ EVER_WORKS_ PLUGIN_ AUTH_ BETTER_AUTH_ PLATFORM_";
const PLATFORM_OWNED: &str = "DATABASE_ TRIGGER_ SMTP_ RESEND_ MAILER_ STRIPE_ SENTRY_ POSTHOG_ \
    JITSU_ TWENTY_CRM_ K8S_ STORAGE_ AWS_ REDIS_ S3_ MINIO_ GH_ GOOGLE_ FACEBOOK_ LINKEDIN_";
/// Toolchain managers look for themselves under the home, which the run does not share.
const FOUND_VIA_HOME: [(&str, &str); 2] = [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")];

/// The node's own environment. Names compare without case.
pub struct OwnerEnv(BTreeMap<String, String>);

impl FromIterator<(String, String)> for OwnerEnv {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(variables: T) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl OwnerEnv {
    pub fn capture() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let mut owner: Self = env::vars_os().filter_map(text).collect();
        for (name, dir) in FOUND_VIA_HOME {
            if let Some(path) = env::home_dir().map(|home| home.join(dir)).filter(|it| it.is_dir())
            {
                owner.0.entry(name.into()).or_insert_with(|| path.display().to_string());
            }
        }
        owner
    }

    /// `None` if unset or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        let mut spellings = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        spellings.find(|(_, value)| !value.trim().is_empty()).map(|(_, value)| value.as_str())
    }

    /// The variables among the space-separated `names`, as the owner spells them.
    pub fn named(&self, names: &str) -> Vec<(String, String)> {
        self.0.clone().into_iter().filter(|(name, _)| is_among(names, name)).collect()
    }

    /// `PATH` without relative entries, which would find programs in the repository.
    pub fn search_path(&self) -> String {
        let path = self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
        let absolute = env::join_paths(env::split_paths(path).filter(|dir| dir.is_absolute()));
        absolute.unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The variables that a job asked for by name and may have.
    pub fn requested(&self, passthrough: &VariableNames, grants: &VariableNames) -> ChildEnv {
        let has_prefix = |prefixes: &str, name: &str| {
            prefixes.split_whitespace().any(|prefix| name.to_ascii_uppercase().starts_with(prefix))
        };
        let is_admitted = |name: &str| {
            let passed = passthrough.contains(name) && !has_prefix(PLATFORM_OWNED, name);
            (passed || grants.contains(name)) && !has_prefix(UNGRANTABLE, name)
        };
        ChildEnv(self.0.clone().into_iter().filter(|(name, _)| is_admitted(name)).collect())
    }

    /// Adds the harmless variables to `requested`, and points every per-user place into the run.
    pub fn for_child(&self, requested: ChildEnv, home: &Path, temp: &Path) -> ChildEnv {
        let harmless = self.0.clone().into_iter().filter(|(name, value)| {
            (is_among(HARMLESS, name) || name.to_ascii_uppercase().starts_with("LC_"))
                && !is_secret_shaped(name)
                && setting_passwords(name, value).is_empty()
        });
        let mut env = ChildEnv(harmless.chain(requested.0).collect());
        env.set("PATH", self.search_path());
        env.set("CI", self.get("CI").unwrap_or("1"));
        env.set("NoDefaultCurrentDirectoryInExePath", "1");
        for name in ["TEMP", "TMP", "TMPDIR"] {
            env.set(name, temp.display());
        }
        for (name, below) in HOME_PLACES {
            env.set(name, below.iter().fold(home.to_owned(), |path, it| path.join(it)).display());
        }
        let home = home.display().to_string();
        let (drive, rest) = home.split_at(if home.get(1..2) == Some(":") { 2 } else { 0 });
        env.set("HOMEDRIVE", drive);
        env.set("HOMEPATH", rest);
        env
    }
}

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

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(name))
}

pub struct ChildEnv(pub BTreeMap<String, String>);

impl ChildEnv {
    /// Replaces every spelling of `name`.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.take(name);
        self.0.insert(name.to_owned(), value.to_string());
    }

    /// Removes every spelling of `name`, and returns a value that is not blank.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let removed: Vec<_> =
            self.0.extract_if(.., |key, _| key.eq_ignore_ascii_case(name)).collect();
        removed.into_iter().map(|(_, value)| value).find(|value| !value.trim().is_empty())
    }

    /// Keeps the gateway and the run's own servers away from any proxy, and names `proxy` if given.
    pub fn route(&mut self, proxy: Option<&str>) {
        let owners = self.take("NO_PROXY").filter(|_| proxy.is_none());
        let direct = owners.into_iter().chain(["127.0.0.1,localhost,::1".into()]);
        self.set_in_both_cases("NO_PROXY", &direct.collect::<Vec<_>>().join(","));
        if let Some(url) = proxy {
            self.take("ALL_PROXY");
            self.set_in_both_cases("HTTP_PROXY", url);
            self.set_in_both_cases("HTTPS_PROXY", url);
            self.set("NODE_USE_ENV_PROXY", "1");
        }
    }

    fn set_in_both_cases(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.0.insert(name.to_ascii_lowercase(), value.to_owned());
    }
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
