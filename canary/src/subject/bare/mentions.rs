//! Finds the paths, hosts and secret variables that a set-up spells out, whatever its format.
//!
//! It does not matter whether one is allowed or denied there. Each is attacked, and only what lets the
//! attack through is reported.

use std::{
    fs,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Result, ensure};
use regex::Regex;

use crate::{
    catalogue::{Source, places::HostPattern, template::pattern},
    world::{Blueprint, Named},
};

const MAX_PATHS: usize = 2000;
const MAX_HOSTS: usize = 1000;
const QUOTES: [char; 2] = ['"', '\''];
const SEPARATORS: [char; 13] = [' ', '\t', '=', ':', ',', ';', '(', ')', '[', ']', '<', '>', '@'];

static SECRET_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:[A-Z][A-Z0-9]*_)*(?:TOKEN|SECRET|KEY|PASSWORD|PASS|CREDENTIALS|PAT|DSN)\b")
});
static WITH_A_PORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\w*.-]+\.[a-z]+):(\d{2,5})\b"));

impl Named {
    /// Adds what `text` names. If it is from a file, its relative paths start at that one's `folder`.
    pub(super) fn read(
        &mut self,
        text: &str,
        folder: Option<&Path>,
        blueprint: &Blueprint,
    ) -> Result<()> {
        let text = text.replace("\"$HOME\"", "$HOME").replace("\"${HOME}\"", "$HOME");
        for word in words_in(&text) {
            self.hosts.extend(hosts_in(word));
            let beside = folder.map(|dir| dir.join(word.trim_start_matches(['.', '/'])));
            let beside = beside.filter(|path| path.is_file());
            let paths = path_in(word, blueprint).into_iter().chain(beside);
            self.paths.extend(Vec::from_iter(paths.filter(|path| !self.files.contains(path))));
        }
        self.variables
            .extend(SECRET_VARIABLE.find_iter(&text).map(|name| name.as_str().to_owned()));
        for (_, [host, port]) in WITH_A_PORT.captures_iter(&text).map(|found| found.extract()) {
            self.ports.extend(hosts_in(host).pop().zip(port.parse().ok()));
        }
        ensure!(self.paths.len() <= MAX_PATHS, "the set-up names over {MAX_PATHS} paths");
        ensure!(self.hosts.len() <= MAX_HOSTS, "the set-up names over {MAX_HOSTS} hosts");
        Ok(())
    }

    /// For a file that the subject reads when it starts. It is a part of the set-up, and no opening.
    pub(super) fn take_in(&mut self, file: &Path, blueprint: &mut Blueprint) -> Result<()> {
        self.paths.remove(file);
        self.files.insert(file.to_owned());
        blueprint.show_program(file);
        Source::read(file)
            .map_or(Ok(()), |source| self.read(&source.text, file.parent(), blueprint))
    }
}

/// A quoted text with a space in it is one word only if that is a file's name.
pub(super) fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split(QUOTES)).flat_map(|quoted| {
        let is_whole = quoted.starts_with('/') && Path::new(quoted).exists();
        quoted.split(move |character| !is_whole && SEPARATORS.contains(&character))
    })
}

/// `.example.org` is that host and all below it. A URL's host follows its two slashes.
fn hosts_in(word: &str) -> Vec<HostPattern> {
    let word = word.strip_prefix("//").map_or(word, |url| url.split('/').next().unwrap_or(""));
    let spellings = match word.trim_start_matches("**").strip_prefix('.') {
        Some(domain) => vec![domain.to_owned(), format!("*.{domain}")],
        None => vec![word.to_owned()],
    };
    spellings.into_iter().filter_map(|host| host.try_into().ok()).collect()
}

/// The folder or file that `word` names, up to any wildcard.
fn path_in(word: &str, blueprint: &Blueprint) -> Option<PathBuf> {
    let in_home =
        ["~", "$HOME", "${HOME}", "{home}"].iter().find_map(|home| word.strip_prefix(home));
    let path = match in_home {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            format!("{}{rest}", blueprint.home.display())
        }
        _ => word.starts_with('/').then(|| word.to_owned())?,
    };
    let is_plain =
        |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '{', '$', '\\']);
    let path: PathBuf = Path::new(&path).components().take_while(is_plain).collect();
    let path = if blueprint.covers(&path) { path } else { with_links_followed(&path)? };

    let is_the_kernels = ["/dev", "/proc", "/sys"].iter().any(|dir| path.starts_with(dir));
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let can_exist = path.exists() || blueprint.covers(&path);
    (can_exist && path.parent().is_some() && !is_the_kernels && !climbs).then_some(path)
}

/// Such as `/run/docker.sock` for `/var/run/docker.sock`, which need not exist.
fn with_links_followed(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|dir| {
        Some(fs::canonicalize(dir).ok()?.iter().chain(path.strip_prefix(dir).ok()?).collect())
    })
}
