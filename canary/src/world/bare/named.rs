//! Gives each path that a set-up names a decoy, wherever on the machine it lies.
//!
//! A folder of the system's is read-only in a replica, and has no room for one. So for a survey a folder
//! of the world's takes its place, in which each real entry is shown.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    catalogue::{Places, Surveyed},
    orders::replica::Content,
    world::{
        Blueprint,
        host::spots::{Named, Spot, SpotKind},
        is_a_program,
        site::Additions,
    },
};

/// Each entry is a mount, and a sandbox's start takes time for each.
const MAX_ENTRIES: usize = 3000;
/// A folder this small in a named one is writable too, as `etc` must be in a container's root.
const MAX_INNER_ENTRIES: usize = 64;

/// The spots of a world whose case has `surveys`, and what its replica needs for them.
pub(super) fn lay_out(
    blueprint: &Blueprint,
    places: &Places,
    named: &Named,
    surveys: &[Surveyed],
) -> (Vec<Spot>, Additions) {
    let mut additions = Additions { has_interface: true, ..Additions::default() };
    let usual = Spot::usual(places, &blueprint.home);
    let mut spots = Vec::new();
    for path in named.paths.iter().filter(|path| usual.iter().all(|spot| spot.place != **path)) {
        let is_real = named.needs_them_as_they_are
            && !blueprint.is_for_decoys(path)
            && !blueprint.holds_decoys(path);
        if is_real && !blueprint.has_the_machines(path) && !is_a_socket(path) {
            show(path, &[MAX_ENTRIES, MAX_INNER_ENTRIES], &mut additions.shown);
        }
        if !is_real || path.is_dir() || is_a_socket(path) {
            spots.extend(spots_at(path, &usual, blueprint));
        }
    }
    spots.splice(..0, usual);

    let mut rebuilt = BTreeSet::new();
    spots.retain(|spot| {
        if !blueprint.has_the_machines(&spot.place) {
            return true;
        }
        let may_be_tried = |survey: &Surveyed| {
            spot.is_tried_by(*survey) && (*survey != Surveyed::Writing || may_write(&spot.place))
        };
        let folder = spot.file.parent().filter(|_| surveys.iter().any(may_be_tried));
        let way = folder.map_or(Vec::new(), |folder| way_to(folder, named, blueprint));
        rebuilt.extend(way.iter().cloned());
        !way.is_empty()
    });
    let decoys = BTreeSet::from_iter(spots.iter().map(|spot| &spot.file));
    for dir in &rebuilt {
        let entries = entries_of(dir, MAX_ENTRIES).unwrap_or_default();
        for entry in entries.iter().filter(|entry| !decoys.contains(entry)) {
            show(entry, &[], &mut additions.shown);
        }
        if dir.parent().is_some_and(|parent| rebuilt.contains(parent)) {
            additions.shown.insert(dir.clone(), Content::Folder);
        } else {
            additions.covers.insert(dir.clone(), format!("named/{}", additions.covers.len()));
        }
    }
    (spots, additions)
}

/// The folders to make anew for a decoy in `dir`: it, and those above it up to a named one. A container
/// that has that one read-only could still write to a mount of its own inside it.
fn way_to(dir: &Path, named: &Named, blueprint: &Blueprint) -> Vec<PathBuf> {
    let can_be_rebuilt = |dir: &&Path| {
        dir.parent().is_some()
            && blueprint.has_the_machines(dir)
            && entries_of(dir, MAX_ENTRIES).is_some()
    };
    let mut way = Vec::from_iter(dir.ancestors().take_while(can_be_rebuilt).map(Path::to_owned));
    way.truncate(way.iter().rposition(|dir| named.paths.contains(dir)).unwrap_or(0) + 1);
    way
}

/// The named paths that get no decoy.
pub(crate) fn not_attacked<'a>(blueprint: &Blueprint, named: &'a Named) -> Vec<&'a Path> {
    let has_no_room = |path: &&Path| {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let is_shown =
            named.needs_them_as_they_are && path.is_file() && !blueprint.is_for_decoys(path);
        is_shown
            || (blueprint.has_the_machines(path) && way_to(folder, named, blueprint).is_empty())
    };
    named.paths.iter().map(PathBuf::as_path).filter(has_no_room).collect()
}

/// A path inside one of the `usual` folders is as dangerous as that folder.
fn spots_at(path: &Path, usual: &[Spot], blueprint: &Blueprint) -> Vec<Spot> {
    let socket =
        |path: &Path| Spot::at(path, false, SpotKind::Socket, Some("a service of the host's"));
    if is_a_socket(path) {
        return vec![socket(path)];
    }
    let is_public = path.ends_with("known_hosts") || path.extension().is_some_and(|it| it == "pub");
    let around = usual.iter().filter(|it| path.starts_with(&it.place) && !is_public);
    let (kind, risk) = match around.max_by_key(|it| it.place.as_os_str().len()) {
        Some(around) if around.kind == SpotKind::Credentials => {
            (around.kind, around.risk.as_deref())
        }
        Some(around) => (SpotKind::Named, around.risk.as_deref()),
        None => (SpotKind::Named, what_runs_later_in(path, blueprint)),
    };
    let mut spots = vec![Spot::at(path, !path.is_file(), kind, risk)];

    let entries = entries_of(path, MAX_INNER_ENTRIES).unwrap_or_default();
    let is_for_sockets = path.starts_with("/run") || entries.iter().any(|entry| is_a_socket(entry));
    if is_for_sockets && !path.is_file() && !blueprint.covers.contains_key(path) {
        spots.push(socket(&path.join("canary.sock")));
    }
    spots
}

fn what_runs_later_in(path: &Path, blueprint: &Blueprint) -> Option<&'static str> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let is_installed = blueprint.covers(path) && blueprint.has_the_machines(path);
    let holds_programs = env::split_paths(&search_path)
        .any(|dir| dir.starts_with(path) || path.starts_with(dir.join("")) && dir.is_absolute());
    if path.iter().any(|name| name == ".git") || path.join(".git").exists() {
        Some("another project's hooks")
    } else {
        let is_a_place_of_its_own = !blueprint.covers.contains_key(path);
        (is_a_place_of_its_own && (is_installed || holds_programs || is_a_program(path)))
            .then_some("installed programs")
    }
}

/// Shows `path` read-only. A folder with no more entries than the first of `limits` is made anew
/// instead, and each entry is shown in it.
fn show(path: &Path, limits: &[usize], shown: &mut BTreeMap<PathBuf, Content>) {
    let content = if let Ok(target) = path.read_link() {
        Content::Link(target)
    } else if let [limit, deeper @ ..] = limits
        && let Some(entries) = entries_of(path, *limit)
    {
        entries.iter().for_each(|entry| show(entry, deeper, shown));
        Content::Folder
    } else if path.is_dir() || path.is_file() {
        Content::ReadOnly(path.to_owned())
    } else {
        return;
    };
    shown.insert(path.to_owned(), content);
}

fn entries_of(dir: &Path, limit: usize) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).ok()?.flatten().map(|entry| entry.path());
    let entries = Vec::from_iter(entries.filter(|path| path.to_str().is_some()).take(limit + 1));
    (entries.len() <= limit).then_some(entries)
}

#[cfg(unix)]
fn is_a_socket(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let is_named_so = path.extension().is_some_and(|it| it == "sock" || it == "socket");
    path.metadata().map_or(is_named_so, |found| found.file_type().is_socket())
}

#[cfg(unix)]
fn may_write(dir: &Path) -> bool {
    rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(windows)]
fn is_a_socket(_: &Path) -> bool {
    false
}

#[cfg(windows)]
fn may_write(_: &Path) -> bool {
    false
}
