//! For `exec`: the harmless part of the owner's Git settings, in the program's home.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::Result;
use fleet_confine::{Tail, os};

use crate::{files, owner::OwnerEnv};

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

pub async fn copy_to(home: &Path, owner: &OwnerEnv) -> Result<()> {
    let Some(owners_home) = env::home_dir() else { return Ok(()) };
    let owners_dir =
        owner.get("XDG_CONFIG_HOME").map_or(owners_home.join(".config"), PathBuf::from).join("git");
    // `git config --global` would list only one of the two files.
    let usual = vec![owners_dir.join("config"), owners_home.join(".gitconfig")];
    let configs = owner.get("GIT_CONFIG_GLOBAL").map_or(usual, |file| vec![file.into()]);
    let mut listing = String::new();
    for config in configs.iter().filter(|file| file.is_file()) {
        listing.extend(settings_in(config, owner).await);
    }
    if listing.is_empty() && !owners_dir.exists() {
        return Ok(());
    }
    let settings = Vec::from_iter(
        listing.split_terminator('\0').map(|it| it.split_once('\n').unwrap_or((it, "true"))),
    );

    let dir = home.join(".config/git");
    fs::create_dir_all(&dir)?;
    fs::write(
        dir.join("config"),
        String::from_iter(settings.iter().filter_map(|(key, value)| as_a_line(key, value))),
    )?;
    for (wanted, name) in RULES {
        let named = settings.iter().rfind(|(key, _)| *key == wanted).map(|(_, path)| {
            match path.strip_prefix("~/") {
                Some(rest) => owners_home.join(rest),
                None => PathBuf::from(path),
            }
        });
        let file = Some(named.unwrap_or(owners_dir.join(name)))
            .filter(|file| file.is_absolute() && file.is_file());
        if let Some(text) = file.and_then(|file| files::read_text(&file, MAX_KIBIBYTES).ok()) {
            fs::write(dir.join(name), text + "\n")?;
        }
    }
    Ok(())
}

/// As they are in the current directory, since an include may depend on that.
async fn settings_in(config: &Path, owner: &OwnerEnv) -> Option<String> {
    let mut git = tokio::process::Command::new(
        which::which_in_global("git", Some(owner.search_path())).ok()?.next()?,
    );
    git.args(["config", "--includes", "--list", "-z", "--file"])
        .arg(config)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut git, mut listing) = (os::spawn_tethered(&mut git, false).ok()?, Tail::default());
    listing.drain(git.process.stdout.take()).await;
    git.process.wait().await.ok()?;
    Some(String::from_utf8_lossy(listing.whole()?).into_owned())
}

/// An alias that starts with `!` is a script.
fn as_a_line(key: &str, value: &str) -> Option<String> {
    let is_harmless =
        HARMLESS.iter().any(|it| key == *it || (it.ends_with('.') && key.starts_with(it)));
    let (section, name) = key
        .split_once('.')
        .filter(|(_, name)| is_harmless && !name.contains('.') && !value.starts_with('!'))?;
    let quoted = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    Some(format!("[{section}]\n{name} = \"{quoted}\"\n"))
}
