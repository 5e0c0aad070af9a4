//! What every confined program may read: the system, toolchains, and what the owner allowed.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::launch::env::OwnerEnv;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu";
/// Named one by one: `/etc` also holds host keys, and proxy and registry passwords.
const ETC: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group hosts \
    ld.so.cache localtime maven/logging maven/m2.conf mime.types nsswitch.conf os-release passwd \
    pki/ca-trust pki/tls/certs protocols services ssl/cert.pem ssl/certs ssl/openssl.cnf";
/// What a distribution's Java keeps in `/etc/java-*`, less the passwords in `management`.
const ETC_JAVA: &str = "logging.properties net.properties security";
const TOOLCHAIN_VARIABLES: &str = "RUSTUP_HOME PYENV_ROOT JAVA_HOME GOROOT DOTNET_ROOT VIRTUAL_ENV \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
/// What the programs in a `bin` or `shims` directory need from beside it. Not the parent itself:
/// that is where `credentials.toml` and `etc/npmrc` are.
const BESIDE_PROGRAMS: &str = "lib lib64 libexec include pyvenv.cfg version versions";

pub struct Readable {
    paths: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl Readable {
    /// `private` lists what no run may be given whole: the owner's home and the node's own state.
    pub fn gather(
        owner: &OwnerEnv,
        programs: &[&Path],
        allowed: &[PathBuf],
        private: &[&Path],
    ) -> Result<Self> {
        let private = private.iter().map(|path| resolved(path)).collect();
        let mut readable = Self { paths: Vec::new(), private };

        let mut wanted: Vec<PathBuf> = SYSTEM.split(' ').map(PathBuf::from).collect();
        wanted.extend(ETC.split_whitespace().map(|name| Path::new("/etc").join(name)));
        for java in children("/etc".as_ref(), "java-") {
            wanted.extend(ETC_JAVA.split(' ').map(|name| java.join(name)));
        }
        let toolchains = TOOLCHAIN_VARIABLES.split_whitespace().filter_map(|name| owner.get(name));
        wanted.extend(toolchains.map(PathBuf::from));
        wanted.extend(env::split_paths(&owner.search_path()).flat_map(with_neighbours));
        wanted.extend(programs.iter().flat_map(|program| installation_of(program)));
        wanted.retain(|path| path.is_absolute() && path.exists() && !readable.is_private(path));

        for path in allowed {
            let refusal = |why| format!("--allow-read {}: {why}", path.display());
            path.metadata().with_context(|| refusal("cannot be read"))?;
            ensure!(!readable.is_private(path), refusal("holds your home or the node's state"));
            wanted.push(std::path::absolute(path)?);
        }

        // A link and its target must both be there. Sorting puts a directory before its contents.
        let all: BTreeSet<_> = wanted.into_iter().flat_map(|it| [resolved(&it), it]).collect();
        for path in all {
            if !readable.paths.last().is_some_and(|granted| path.starts_with(granted)) {
                readable.paths.push(path);
            }
        }
        Ok(readable)
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Whether a plan may name `path` as the directory that a run works in. A project in the home
    /// may be; `~/.ssh` and a directory on `PATH` may not.
    pub fn may_be_written(&self, path: &Path) -> bool {
        let mut inside =
            self.private.iter().filter_map(|it| path.strip_prefix(it).ok()?.iter().next());
        let holds_settings =
            inside.any(|name| name.as_encoded_bytes().starts_with(b".") || name == "AppData");
        let hidden = self.private.iter().flat_map(|dir| children(dir, "."));
        let linked_settings = hidden.map(|it| resolved(&it)).filter(|it| !self.is_private(it));
        let mut taken = self.paths.iter().cloned().chain(linked_settings);
        let overlaps = taken.any(|other| other.starts_with(path) || path.starts_with(other));
        !self.is_private(path) && !holds_settings && !overlaps
    }

    /// Whether access to `path` would give away something private.
    fn is_private(&self, path: &Path) -> bool {
        let path = resolved(path);
        self.private.iter().any(|private| private.starts_with(&path))
    }
}

fn resolved(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn children(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    named.map(|entry| entry.path()).collect()
}

fn with_neighbours(dir: PathBuf) -> Vec<PathBuf> {
    let holds_programs = dir.ends_with("bin") || dir.ends_with("shims");
    let names = BESIDE_PROGRAMS.split(' ').filter(|_| holds_programs);
    names.map(|name| dir.with_file_name(name)).chain([dir.clone()]).collect()
}

fn installation_of(program: &Path) -> Vec<PathBuf> {
    let real = resolved(program);
    let packages = real.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    // Claude Code updates itself into `versions` while the node runs.
    let parent = real.parent().filter(|dir| dir.ends_with("bin") || dir.ends_with("versions"));
    let home = packages.or(parent).unwrap_or(&real).to_owned();
    with_neighbours(home).into_iter().chain([program.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolchain_is_readable_and_its_neighbours_and_the_home_are_not() {
        let dir = tempfile::tempdir().unwrap();
        let home = resolved(dir.path());
        for name in [".tool/bin", ".tool/lib", ".tool/etc"] {
            fs::create_dir_all(home.join(name)).unwrap();
        }
        let path = env::join_paths([&home.join(".tool/bin"), &home]).unwrap();
        let owner = OwnerEnv::from_iter([("PATH".into(), path.into_string().unwrap())]);

        let readable = Readable::gather(&owner, &[], &[], &[&home]).unwrap();
        let in_home: Vec<_> = readable.paths.iter().filter(|it| it.starts_with(&home)).collect();
        assert_eq!(in_home, [&home.join(".tool/bin"), &home.join(".tool/lib")]);
        assert!(Readable::gather(&owner, &[], std::slice::from_ref(&home), &[&home]).is_err());
    }

    #[test]
    fn the_version_that_a_cli_updates_itself_to_is_readable() {
        let dir = tempfile::tempdir().unwrap();
        let versions = resolved(dir.path()).join("claude/versions");
        fs::create_dir_all(&versions).unwrap();
        fs::write(versions.join("1.0"), "").unwrap();
        assert!(installation_of(&versions.join("1.0")).contains(&versions));
    }

    #[cfg(unix)]
    #[test]
    fn settings_that_are_linked_into_the_home_may_not_be_written() {
        let dir = tempfile::tempdir().unwrap();
        let home = resolved(dir.path());
        fs::create_dir_all(home.join("dotfiles/ssh")).unwrap();
        std::os::unix::fs::symlink("dotfiles/ssh", home.join(".ssh")).unwrap();
        std::os::unix::fs::symlink(".", home.join(".here")).unwrap();

        let readable = Readable::gather(&OwnerEnv::from_iter([]), &[], &[], &[&home]).unwrap();
        let places = ["dotfiles", "dotfiles/ssh", "dotfiles/ssh/keys", "project"];
        let allowed = places.map(|place| readable.may_be_written(&home.join(place)));
        assert_eq!(allowed, [false, false, false, true]);
    }
}
