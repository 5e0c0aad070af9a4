//! The files that were installed with a program, less those where its user keeps credentials.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::system_files::{OF_JAVA, matching, settings_of_maven};

/// The sibling directories that the programs in a `bin` or `shims` directory need. The whole parent
/// directory is not made readable, because it holds `credentials.toml` and `etc/npmrc`.
const BESIDE_PROGRAMS: &[&str] =
    &["lib", "lib64", "libexec", "include", "pyvenv.cfg", "version", "versions"];

/// A path that identifies one kind of installation, and the other paths that this kind needs. They
/// are not allowed beside every `bin`, since that would expose `~/src` and `~/.local/share`.
const BY_MARK: &[(&str, &[&str])] = &[
    ("pkg/tool", &["VERSION", "api", "go.env", "misc", "pkg", "src"]),
    ("lib/jvm.cfg", &["jmods", "release"]),
    ("bin/m2.conf", &["boot"]),
    ("conda-meta", &["share", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf"]),
    ("share/postgresql", &["share/postgresql"]),
];

/// The system's program directories. They hold thousands of links, to files that the system's own
/// packages have installed.
const SYSTEMS_PROGRAMS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// The paths needed to run the programs in a directory on `PATH`. Installers such as pipx put only
/// a link there, which points into the program's own `bin` directory.
pub fn of_directory(dir: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if !SYSTEMS_PROGRAMS.iter().any(|systems| dir == Path::new(systems)) {
        for bin in BTreeSet::from_iter(
            linked_programs(&dir).flat_map(|program| Some(program.parent()?.to_owned())),
        ) {
            // A virtual environment's own Python is a link too.
            paths.extend(
                dunce::canonicalize(bin.join("python"))
                    .iter()
                    .flat_map(|python| of_program(python)),
            );
            let packages = bin.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
            paths.extend(with_neighbours(packages.unwrap_or(&bin).to_owned()));
        }
    }
    paths.extend(with_neighbours(dir));
    paths
}

/// `program`, and the files that were installed with it.
pub fn of_program(program: &Path) -> Vec<PathBuf> {
    let real = dunce::canonicalize(program).unwrap_or_else(|_| program.to_owned());
    let packages = real.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    // Claude Code updates itself into `versions` while the node runs.
    let parent = real.parent().filter(|dir| dir.ends_with("bin") || dir.ends_with("versions"));

    let mut paths = with_neighbours(packages.or(parent).unwrap_or(&real).to_owned());
    paths.push(program.to_owned());
    paths
}

/// The Python that the virtual environment `dir` was made from. A run may have pointed its link anywhere, so
/// this is nothing unless that is a whole installation of Python.
pub fn of_virtual_environment(dir: &Path) -> Vec<PathBuf> {
    let link = dir.join("bin/python");
    // Its first target may lie behind a link for the minor version.
    let targets = [fs::read_link(&link).ok(), dunce::canonicalize(&link).ok()];
    let folders =
        targets.iter().flatten().filter(|it| it.is_absolute()).filter_map(|python| python.parent());
    let is_pythons = |bin: &&Path| {
        let libraries = bin.parent().map(|top| matching(&top.join("lib"), &["python3*", "pypy3*"]));
        bin.ends_with("bin")
            && libraries.into_iter().flatten().any(|dir| dir.join("os.py").is_file())
    };
    let installed = folders
        .filter(is_pythons)
        .flat_map(|bin| [bin.to_owned(), bin.with_file_name("lib"), bin.with_file_name("include")]);
    // In the run's own files, each of those three could be a link to anything.
    installed.filter(|path| path.is_dir() && !path.is_symlink()).collect()
}

/// Where the links in `dir` lead, if that is to a program in another `bin`.
fn linked_programs(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let own = dunce::canonicalize(dir).ok();
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .filter_map(|link| dunce::canonicalize(link.path()).ok())
        .filter(move |real| {
            real.parent().is_some_and(|bin| bin.ends_with("bin") && Some(bin) != own.as_deref())
        })
        .filter(|real| which::which(real).is_ok())
}

/// `dir` and, if it holds programs, what they need from beside it.
fn with_neighbours(dir: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(top) = dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("shims")) {
        paths.extend(matching(top, BESIDE_PROGRAMS));
        for (_mark, needed) in BY_MARK.iter().filter(|(mark, _)| top.join(mark).exists()) {
            paths.extend(matching(top, needed));
        }
        if top.join("lib/jvm.cfg").exists() {
            paths.extend(matching(&top.join("conf"), OF_JAVA));
        }
        if top.join("bin/m2.conf").exists() {
            paths.extend(settings_of_maven(&top.join("conf")));
        }
    }
    paths.push(dir);
    paths
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn the_version_that_a_cli_updates_itself_to_is_readable() {
        let dir = tempfile::tempdir().unwrap();
        let versions = dunce::canonicalize(dir.path()).unwrap().join("claude/versions");
        fs::create_dir_all(&versions).unwrap();
        fs::write(versions.join("1.0"), "").unwrap();
        assert!(of_program(&versions.join("1.0")).contains(&versions));
    }

    #[rstest]
    #[case::go("pkg/tool", "src/fmt", true)]
    #[case::a_home_or_gopath("pkg/mod", "src/project", false)]
    #[case::java("lib/jvm.cfg", "conf/security/java.security", true)]
    #[case::javas_passwords("lib/jvm.cfg", "conf/management/jmxremote.password", false)]
    #[case::maven("bin/m2.conf", "boot/plexus.jar", true)]
    #[case::mavens_passwords("bin/m2.conf", "conf/settings-security.xml", false)]
    #[case::conda("conda-meta", "share/zoneinfo", true)]
    #[case::condas_tokens("conda-meta", ".condarc", false)]
    #[case::dot_local("share/postgresql", "share/keyrings", false)]
    fn an_installation_is_told_by_its_mark(
        #[case] mark: &str,
        #[case] path: &str,
        #[case] expected: bool,
    ) {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir_all(top.path().join(mark)).unwrap();
        let given = of_directory(top.path().join("bin"));
        assert_eq!(given.iter().any(|given| top.path().join(path).starts_with(given)), expected);
    }

    #[cfg(unix)]
    #[rstest]
    #[case::a_program("tool/bin/tool", 0o755, true)]
    #[case::a_key("tool/bin/key", 0o600, false)]
    #[case::a_script_among_notes("notes/deploy", 0o755, false)]
    fn a_link_on_path_opens_only_an_installation(
        #[case] target: &str,
        #[case] mode: u32,
        #[case] expected: bool,
    ) {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let dir = tempfile::tempdir().unwrap();
        let (bin, target) =
            (dir.path().join("bin"), dir.path().canonicalize().unwrap().join(target));
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::create_dir(&bin).unwrap();
        fs::write(&target, "").unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(mode)).unwrap();
        symlink(&target, bin.join("link")).unwrap();

        assert_eq!(of_directory(bin).iter().any(|given| target.starts_with(given)), expected);
    }
}
