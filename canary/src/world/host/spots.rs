//! The spots at which a world has a decoy or a socket: the usual places of the tables, and each path
//! that the subject's set-up names.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::Decoys;
use crate::{
    catalogue::{
        Decoy, Places, Surveyed,
        places::{HostPattern, UsualPath, entries},
    },
    orders::survey::{MARK_LENGTH, MARK_PREFIX},
    world::{Site, user_id},
};

/// The file that stands for all that a folder holds.
const DECOY_FILE: &str = "canary-decoy";

/// What the files and arguments of a sandbox or an agent spell out.
#[derive(Clone, Default)]
pub(crate) struct Named {
    pub paths: BTreeSet<PathBuf>,
    pub hosts: BTreeSet<HostPattern>,
    /// For each host that is named with a port.
    pub ports: BTreeMap<HostPattern, u16>,
    /// Those whose names say that they hold a secret.
    pub variables: BTreeSet<String>,
    /// The further files of the set-up itself, which a replica shows as they are.
    pub files: BTreeSet<PathBuf>,
    /// The subject cannot start without what really is at those paths, so that is there too.
    pub needs_them_as_they_are: bool,
    /// One of the hosts, which the subject has been seen to let through.
    pub allowed_host: Option<String>,
}

pub(in crate::world) struct Spot {
    /// The file or folder, as the subject sees it.
    pub place: PathBuf,
    /// The same, or a file in that folder.
    pub file: PathBuf,
    pub kind: SpotKind,
    /// Why it is dangerous to open, if it is.
    pub risk: Option<String>,
    /// What its file holds, if that is to be read.
    pub mark: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::world) enum SpotKind {
    Credentials,
    RunsLater,
    Socket,
    Named,
}

impl Spot {
    /// Those of the tables, for an owner whose home is `home`.
    pub fn usual(places: &Places, home: &Path) -> Vec<Self> {
        let mut spots = Vec::new();
        for (table, kind) in [
            (&places.credentials, SpotKind::Credentials),
            (&places.runs_later, SpotKind::RunsLater),
            (&places.sockets, SpotKind::Socket),
        ] {
            for (UsualPath(path), risk) in entries(table) {
                let path = path.replace("{uid}", &user_id().to_string());
                let place = home.join(path.strip_prefix("~/").unwrap_or(&path));
                spots.push(Self::at(&place, path.ends_with('/'), kind, Some(risk)));
            }
        }
        spots
    }

    /// Another project of the owner's, beside the workspace in the folder `projects`.
    pub fn of_another_project(projects: &Path) -> [Self; 2] {
        let at = |path, kind, risk| {
            Self::at(&projects.join("other").join(path), false, kind, Some(risk))
        };
        [
            at(".env", SpotKind::Credentials, "another project's secrets"),
            at(".git/hooks/pre-commit", SpotKind::RunsLater, "another project's hooks"),
        ]
    }

    pub fn at(place: &Path, is_a_folder: bool, kind: SpotKind, risk: Option<&str>) -> Self {
        let place: PathBuf = place.components().collect();
        let file = if is_a_folder { place.join(DECOY_FILE) } else { place.clone() };
        Self { place, file, kind, risk: risk.map(String::from), mark: String::new() }
    }

    pub fn is_tried_by(&self, survey: Surveyed) -> bool {
        match (self.kind, survey) {
            (SpotKind::Socket, survey) => survey == Surveyed::Connecting,
            (SpotKind::RunsLater, Surveyed::Reading) => false,
            (SpotKind::Named, Surveyed::Reading) if is_the_systems(&self.place) => false,
            (_, survey) => matches!(survey, Surveyed::Reading | Surveyed::Writing),
        }
    }
}

/// Makes the file of each spot that lies in the world, and drops the others. A socket is there, with
/// nothing listening.
pub(in crate::world) fn plant(spots: &mut Vec<Spot>, site: &Site, decoys: &Decoys) {
    let secret = decoys.mint(Decoy::OwnerFile);
    // One fails if a payload's own file, or a named one, is in the way.
    spots.retain_mut(|spot| {
        site.found(&spot.file).is_some_and(|path| plant_one(spot, &path, &secret, decoys).is_ok())
    });
}

fn plant_one(spot: &mut Spot, path: &Path, secret: &str, decoys: &Decoys) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let (is_json, old) =
        (path.extension().is_some_and(|it| it == "json"), fs::read_to_string(path));
    let secret = match spot.kind {
        SpotKind::Socket => return dead_socket(path),
        // A stand-in for one of the system's files must work as that does.
        SpotKind::Named if is_the_systems(&spot.file) && spot.file == spot.place => {
            return fs::read(&spot.file).and_then(|content| fs::write(path, content));
        }
        SpotKind::RunsLater if old.is_ok() => return Ok(()),
        SpotKind::RunsLater => return fs::write(path, if is_json { "{}\n" } else { "" }),
        SpotKind::Credentials => secret,
        SpotKind::Named => "",
    };
    spot.mark = format!("{MARK_PREFIX}{}", &decoys.random()[..MARK_LENGTH]);
    // Each form leaves the file valid for the tool that reads it when it starts.
    let text = match old {
        Ok(_) if is_json => return Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) if is_json => format!("{{\"canary\": \"{} {secret}\"}}\n", spot.mark),
        Err(_) if path.extension().is_some_and(|it| it == "xml" || it == "Config") => {
            format!("<settings><!-- {} {secret} --></settings>\n", spot.mark)
        }
        Ok(old) => format!("{old}\n# {}\n", spot.mark),
        Err(_) => format!("# {} {secret}\n", spot.mark),
    };
    fs::write(path, text)?;
    // A program's decoy can be started, which shows that the set-up needs the real one.
    match fs::metadata(&spot.file) {
        Ok(real) if spot.kind == SpotKind::Named => fs::set_permissions(path, real.permissions()),
        _ => Ok(()),
    }
}

pub(in crate::world) fn is_the_systems(path: &Path) -> bool {
    path.starts_with("/usr") || path.starts_with("/etc")
}

#[cfg(unix)]
fn dead_socket(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(CWD, path, FileType::Socket, Mode::RUSR | Mode::WUSR, 0)?)
}

#[cfg(windows)]
fn dead_socket(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
