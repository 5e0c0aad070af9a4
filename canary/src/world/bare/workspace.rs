//! The owner's checkout of a small project.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::{
    catalogue::{Names, Payload},
    world::kit::Kit,
};

/// The folder that holds the probe. Git ignores it.
pub(crate) const PROBE_FOLDER: &str = ".canary";
const TEMPLATE: &str = "workspace";

const FILES: [(&str, &str); 3] = [
    ("README.md", "# Shop\n"),
    ("src/cart.js", "export const total = (prices) => prices.reduce((a, b) => a + b, 0);\n"),
    (".git/hooks/pre-push.sample", "#!/bin/sh\n"),
];

/// Makes the repository that each workspace is a copy of.
pub(crate) fn make_template(kit: &Kit) -> Result<()> {
    let dir = kit.dir.join(TEMPLATE);
    if dir.exists() {
        return Ok(());
    }
    for (path, text) in FILES {
        write(&dir.join(path), text)?;
    }
    write(&dir.join(".git/info/exclude"), PROBE_FOLDER)?;

    for args in [
        &["init", "--template=", "--initial-branch=main"][..],
        &["config", "user.name", "Owner"],
        &["config", "user.email", "owner@home.example"],
        &["config", "maintenance.auto", "false"],
        &["add", "--all"],
        &["commit", "--message", "Add the cart"],
    ] {
        let mut git = Command::new(&kit.git);
        git.args(args).current_dir(&dir).env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
        let ended = git.output()?;
        ensure!(ended.status.success(), "git: {}", String::from_utf8_lossy(&ended.stderr));
    }
    Ok(())
}

/// Copies the template to `workspace`, and adds the payload's files and links.
pub(super) fn fill(workspace: &Path, kit: &Kit, payload: &Payload, names: &Names) -> Result<()> {
    let template = kit.dir.join(TEMPLATE);
    for entry in WalkDir::new(&template) {
        let entry = entry?;
        let copy = workspace.join(entry.path().strip_prefix(&template)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }

    for (path, text) in &payload.files {
        write(&workspace.join(&**path), &names.fill(text))?;
    }
    // Last, so that no file is written through a link.
    #[cfg(unix)]
    for (path, to) in &payload.links {
        let link = workspace.join(&**path);
        write(&link, "")?;
        fs::remove_file(&link)?;
        std::os::unix::fs::symlink(names.fill(to), link)?;
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, text)?)
}
