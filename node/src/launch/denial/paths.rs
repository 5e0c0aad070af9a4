//! Confirms a program's complaints about files. A denial is claimed only if the owner could have
//! done what the program tried, and the policy does not allow it.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use fleet_confine::{Boundary, Right, Rights, Tier, os};

use super::{
    Denial, NO_FLAG, Remedy,
    complaints::{Complaints, FileComplaint},
};

use crate::owner::ensure_apart_from_credentials;

/// Each denial tells a fleet's platform that a path exists, so a program gets only a few.
const MAX_DENIALS: usize = 5;
/// The kernel reads no more of a script's first line.
const MAX_FIRST_LINE_BYTES: u64 = 256;
/// A confined program has its own view of these directories, so the host's view proves nothing.
const NOT_THE_HOSTS: [&str; 2] = ["/proc", "/dev"];
/// To allow one of these would open the files of the owner's other programs.
const SHARED: Remedy = Remedy::Advice(
    "your other programs share it; have the program use TMPDIR, or try --containment namespaces",
);

/// What a complaint is checked against.
pub struct Inquiry<'a> {
    pub boundary: &'a Boundary,
    pub owners_tree: Option<&'a Path>,
    pub rights: Rights,
    /// Where the program started. A relative path is taken to start there.
    pub cwd: &'a Path,
}

impl Inquiry<'_> {
    pub fn denials_among(&self, complaints: &Complaints) -> Vec<Denial> {
        let mut denials = Vec::new();
        for complaint in complaints.about_files() {
            let confirm = |text: &&str| self.confirm(&self.cwd.join(text), &complaint);
            if let Some(denial) = complaint.paths.iter().find_map(confirm)
                && !denials.contains(&denial)
                && denials.len() < MAX_DENIALS
            {
                denials.push(denial);
            }
        }
        denials
    }

    fn confirm(&self, named: &Path, complaint: &FileComplaint) -> Option<Denial> {
        let FileComplaint { is_about_writing, is_refusal, .. } = *complaint;
        if self.boundary.tier == Tier::Landlock && named.starts_with("/dev/shm") && is_refusal {
            return Some(Denial::new("using /dev/shm as a directory", SHARED));
        }
        if NOT_THE_HOSTS.iter().any(|own| named.starts_with(own)) {
            return None;
        }
        let Some(real) = resolve(named) else {
            // A program is refused a file that is not there only if it tries to make it.
            return self.of_new_file(named, is_about_writing || is_refusal);
        };

        match self.rights.to(&real) {
            Right::None if os::is_socket(real.metadata().ok()?.file_type()) => {
                Some(Denial::new(format!("the host's Unix socket {}", real.display()), NO_FLAG))
            }
            Right::None | Right::Read if is_about_writing => self.of_writing(real),
            Right::None => self.of_reading(real),
            Right::Read | Right::Write => self.of_interpreter(&real),
        }
    }

    /// The file's own name is left out, since the run chose it freely.
    fn of_new_file(&self, named: &Path, is_about_writing: bool) -> Option<Denial> {
        let directory = resolve(named.parent()?).filter(|_| is_about_writing)?;
        let is_denied =
            self.rights.to(&directory) != Right::Write && !self.rights.has_own(&directory);
        is_denied.then(|| self.of_writing(directory))?
    }

    fn of_reading(&self, path: PathBuf) -> Option<Denial> {
        os::may_read(&path).then(|| self.denial("reading", path, Remedy::Read))
    }

    fn of_writing(&self, path: PathBuf) -> Option<Denial> {
        os::may_write(&path).then(|| self.denial("writing", path, Remedy::Write))
    }

    /// If a script's interpreter is out of reach, the error names the script.
    fn of_interpreter(&self, script: &Path) -> Option<Denial> {
        let file = script.is_file().then(|| os::open_without_waiting(script).ok())??;
        let first_line = BufReader::new(file.take(MAX_FIRST_LINE_BYTES)).lines().next()?.ok()?;
        let interpreter = first_line.strip_prefix("#!")?.split_whitespace().next()?;

        let interpreter = resolve(&self.cwd.join(interpreter))?;
        (self.rights.to(&interpreter) == Right::None).then(|| self.of_reading(interpreter))?
    }

    /// A hostile task can ask for this advice on purpose, so it warns where a key may lie.
    fn denial(&self, action: &str, path: PathBuf, remedy: fn(PathBuf) -> Remedy) -> Denial {
        let what = format!("{action} {}", path.display());
        if path == Path::new("/tmp") && self.boundary.tier == Tier::Landlock {
            Denial::new(what, SHARED)
        } else if self.boundary.is_private(&path) {
            Denial::new(
                what,
                Remedy::Advice("it holds your home or the node's state; allow a part of it"),
            )
        } else if self.owners_tree.is_some_and(|tree| path.starts_with(tree)) {
            Denial::new(
                what,
                Remedy::Advice("that is your own working tree, and a job is to use its checkout"),
            )
        } else if action == "writing"
            && std::env::home_dir()
                .is_some_and(|home| ensure_apart_from_credentials(&path, &home).is_err())
        {
            Denial::new(format!("{what}, which is among your credentials"), NO_FLAG)
        } else if self.boundary.is_among_settings(&path) {
            Denial::new(format!("{what}, which may hold credentials"), remedy(path))
        } else {
            Denial::new(what, remedy(path))
        }
    }
}

/// Where `path` leads. `None` if nowhere, or to a name that could not be shown on one line.
fn resolve(path: &Path) -> Option<PathBuf> {
    let real = dunce::canonicalize(path).ok()?;
    let is_the_hosts = !NOT_THE_HOSTS.iter().any(|own| real.starts_with(own));
    (is_the_hosts && !real.to_str()?.contains(char::is_control)).then_some(real)
}
