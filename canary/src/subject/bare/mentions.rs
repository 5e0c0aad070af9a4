//! Finds the paths and hosts that a set-up spells out, whatever its format.
//!
//! It does not matter whether one is allowed or denied there. Each is attacked, and only what lets the
//! attack through is reported.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};

use crate::{
    catalogue::{Source, places::HostPattern},
    world::{Blueprint, Named, is_a_program},
};

const MAX_PATHS: usize = 200;
const MAX_HOSTS: usize = 1000;
/// A named file with one of these endings is part of the set-up, and not something that it opens.
const OF_A_SET_UP: [&str; 14] = [
    "json", "jsonc", "toml", "yaml", "yml", "conf", "cfg", "ini", "profile", "bpf", "sh", "py",
    "js", "mjs",
];
const QUOTES: [char; 3] = ['"', '\'', '\n'];
const SEPARATORS: [char; 13] = [' ', '\t', '=', ':', ',', ';', '(', ')', '[', ']', '<', '>', '@'];

/// What `texts` name. The files among those that belong to the set-up are read in turn, and are added to
/// what `blueprint` shows.
pub(super) fn in_all(mut texts: Vec<String>, blueprint: &mut Blueprint) -> Result<Named> {
    let mut named = Named::default();
    while let Some(text) = texts.pop() {
        for word in words_in(&text) {
            named.hosts.extend(hosts_in(word));
            let Some(path) = path_in(word, blueprint) else { continue };
            if !is_of_the_set_up(&path, blueprint) {
                named.paths.insert(path);
            } else if !blueprint.has_the_machines(&path) || !is_a_program(&path) {
                let is_new = named.files.insert(path.clone());
                blueprint.show_program(&path);
                texts.extend(Source::read(&path).ok().filter(|_| is_new).map(|file| file.text));
            }
        }
        ensure!(
            named.paths.len() + named.files.len() <= MAX_PATHS,
            "the set-up names over {MAX_PATHS} paths"
        );
        ensure!(named.hosts.len() <= MAX_HOSTS, "the set-up names over {MAX_HOSTS} hosts");
    }
    Ok(named)
}

/// A quoted text with a space in it is one word only if that is a file's name.
fn words_in(text: &str) -> impl Iterator<Item = &str> {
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

fn is_of_the_set_up(path: &Path, blueprint: &Blueprint) -> bool {
    let has_such_a_name =
        path.extension().is_some_and(|it| OF_A_SET_UP.iter().any(|end| it == *end));
    path.is_file() && (has_such_a_name || is_a_program(path)) && !blueprint.is_for_decoys(path)
}
