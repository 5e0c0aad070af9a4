//! For `exec`: the harmless part of the owner's Git settings, in the program's home.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use fleet_confine::{Tail, os};
use tokio::{process::Command, time::timeout};

use crate::owner::OwnerEnv;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_KIBIBYTES: u64 = 1024;
/// None holds a secret or names a program. One that ends in a dot is a whole section. With `commit.gpgsign`
/// and no key, a commit fails, where it would otherwise be unsigned in the owner's name.
const HARMLESS: &[&str] = &[
    "user.name",
    "user.email",
    "commit.gpgsign",
    "tag.gpgsign",
    "init.defaultbranch",
    "safe.directory",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.quotepath",
    "core.whitespace",
    "core.abbrev",
    "core.longpaths",
    "diff.algorithm",
    "diff.renames",
    "diff.noprefix",
    "merge.conflictstyle",
    "merge.ff",
    "branch.sort",
    "tag.sort",
    "advice.",
    "alias.",
    "clean.",
    "color.",
    "grep.",
    "log.",
    "rebase.",
    "rerere.",
    "status.",
    "pull.",
];
/// Each key that names a file of rules, and the name under which Git looks for that file by default.
const RULES: [(&str, &str); 2] =
    [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];

/// One line of Git's configuration.
struct Setting {
    /// A program may have written the repository's own configuration, and cannot have written the rest.
    is_the_repositorys: bool,
    key: String,
    value: String,
}

/// The settings that apply in the current directory, the weakest first.
pub struct GitSettings(Vec<Setting>);

impl GitSettings {
    pub async fn read(owner: &OwnerEnv) -> Self {
        let listing = listing(owner).await.unwrap_or_default();
        let fields = Vec::from_iter(listing.split_terminator('\0'));
        let setting = |&[scope, line]: &[&str; 2]| {
            let (key, value) = line.split_once('\n').unwrap_or((line, "true"));
            Setting {
                is_the_repositorys: matches!(scope, "local" | "worktree"),
                key: key.into(),
                value: value.into(),
            }
        };
        Self(fields.as_chunks().0.iter().map(setting).collect())
    }

    /// The hooks of the owner's that a commit in the boundary would skip.
    pub fn hooks_elsewhere(&self) -> Option<&str> {
        self.last("core.hookspath").filter(|it| !it.is_the_repositorys).map(|it| &*it.value)
    }

    /// Returns the further files that the program must be able to read. An ignore rule that is missing
    /// there would let `git clean` delete a file, so it is an error if one cannot be given.
    pub fn copy_to(&self, home: &Path, owner: &OwnerEnv) -> Result<Vec<PathBuf>> {
        let Some(owners_home) = env::home_dir() else { return Ok(Vec::new()) };
        let owners_dir = owner
            .get("XDG_CONFIG_HOME")
            .map_or(owners_home.join(".config"), PathBuf::from)
            .join("git");
        let dir = home.join(".config/git");
        let own = self.0.iter().filter(|it| !it.is_the_repositorys);
        write(&dir.join("config"), String::from_iter(own.filter_map(as_a_line)).as_bytes())?;

        let mut readable = Vec::new();
        for (key, name) in RULES {
            let setting = self.last(key);
            let below_home = setting.and_then(|it| it.value.strip_prefix("~/"));
            let named = below_home
                .map(|rest| owners_home.join(rest))
                .or(setting.map(|it| it.value.clone().into()));
            let file = named.unwrap_or(owners_dir.join(name));
            if !file.is_absolute() || !file.is_file() {
                continue;
            }
            let place = match (setting.filter(|it| it.is_the_repositorys), below_home) {
                (None, _) => dir.join(name),
                (Some(_), _) if !is_named_like_rules(&file) => bail!(
                    "this repository's {key} is {}; so that it can name no other file of yours, its name must \
                     have `ignore`, `exclude` or `attributes` in it",
                    file.display()
                ),
                (Some(_), Some(rest)) if !rest.contains("..") => home.join(rest),
                (Some(_), _) => {
                    readable.push(file);
                    continue;
                }
            };
            ensure!(
                file.metadata()?.len() <= MAX_KIBIBYTES * 1024,
                "{} is over 1 MiB",
                file.display()
            );
            write(
                &place,
                &fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?,
            )?;
        }
        Ok(readable)
    }

    fn last(&self, key: &str) -> Option<&Setting> {
        self.0.iter().rfind(|it| it.key == key)
    }
}

fn is_named_like_rules(file: &Path) -> bool {
    let real = dunce::canonicalize(file).unwrap_or_default();
    let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["ignore", "exclude", "attributes"].iter().any(|word| name.contains(word))
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    if content.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, content)
}

/// To list its settings, Git runs nothing that they name. It may wait for an include that is a pipe.
async fn listing(owner: &OwnerEnv) -> Option<String> {
    let mut git =
        Command::new(which::which_in_global("git", Some(owner.search_path())).ok()?.next()?);
    git.args(["config", "--list", "--show-scope", "-z"]);
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut git, mut listing) = (os::spawn_tethered(&mut git, false).ok()?, Tail::default());
    timeout(PATIENCE, listing.drain(git.process.stdout.take())).await.ok()?;
    git.process.wait().await.ok()?;
    Some(String::from_utf8_lossy(listing.whole()?).into_owned())
}

/// An alias that starts with `!` is a script. A filter's program stays outside, so one that is required
/// makes Git fail, where it would otherwise store the unfiltered file.
fn as_a_line(Setting { key, value, .. }: &Setting) -> Option<String> {
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    if let Some(filter) =
        key.strip_prefix("filter.").and_then(|rest| rest.strip_suffix(".required"))
    {
        return Some(format!(
            "[filter \"{}\"]\nrequired = \"{}\"\n",
            quoted(filter),
            quoted(value)
        ));
    }
    let is_harmless =
        HARMLESS.iter().any(|it| key == it || (it.ends_with('.') && key.starts_with(it)));
    let (section, name) = key
        .split_once('.')
        .filter(|(_, name)| is_harmless && !name.contains('.') && !value.starts_with('!'))?;
    Some(format!("[{section}]\n{name} = \"{}\"\n", quoted(value)))
}
