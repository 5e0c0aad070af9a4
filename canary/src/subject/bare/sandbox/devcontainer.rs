//! A `devcontainer.json`, as the command with which Podman would start that container.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail};
use regex::Captures;
use serde::Deserialize;
use serde_json::Value;

use super::{container::PODMAN, file::SandboxFile};
use crate::{
    agents::parsed,
    catalogue::{Source, template::pattern},
};

/// These change nothing of what a program in the container can reach.
const HARMLESS: [&str; 9] = [
    "$schema",
    "name",
    "customizations",
    "settings",
    "extensions",
    "shutdownAction",
    "portsAttributes",
    "otherPortsAttributes",
    "hostRequirements",
];
const USUAL_FOLDER: &str = "/workspaces/shop";
/// The id that stands for a named user, whom only the image knows.
const SOME_USER: &str = "1000";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DevContainer {
    workspace_mount: Option<String>,
    workspace_folder: Option<String>,
    mounts: Vec<Mount>,
    container_env: BTreeMap<String, String>,
    remote_env: BTreeMap<String, Option<String>>,
    container_user: Option<String>,
    remote_user: Option<String>,
    cap_add: Vec<String>,
    security_opt: Vec<String>,
    privileged: bool,
    run_args: Vec<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Mount {
    Flag(String),
    Fields { r#type: String, source: Option<String>, target: String },
}

/// Returns the sandbox, and the keys that are not run.
pub(super) fn parse(source: &Source) -> Result<(SandboxFile, Vec<String>)> {
    let file: DevContainer = (parsed(&source.text, "devcontainer.json".as_ref())
        .and_then(|value| Ok(serde_json::from_value(value)?)))
    .with_context(|| format!("{} is no devcontainer.json", source.name))?;
    if file.others.contains_key("dockerComposeFile") {
        bail!("{} leaves its container to Compose; write that as a sandbox file", source.name);
    }
    let mut not_run =
        Vec::from_iter(file.others.keys().filter(|key| !HARMLESS.contains(&key.as_str())).cloned());

    let folder = file.workspace_folder.as_deref().unwrap_or(USUAL_FOLDER);
    let (mut script, mut words) = (String::new(), Vec::new());
    let mut arguments = file.arguments(folder).into_iter();
    while let Some(word) = arguments.next() {
        // Its values are the user's own, and the world's project has no such file.
        if word.starts_with("--env-file") {
            not_run.push("--env-file".into());
            let _file = (word == "--env-file").then(|| arguments.next());
            continue;
        }
        for source in pattern(r"\$\{localWorkspaceFolder\}/[^,:]+").find_iter(&word) {
            script += &format!("mkdir -p {}; ", for_a_shell(source.as_str(), folder, &mut not_run));
        }
        words.push(for_a_shell(&word, folder, &mut not_run));
    }
    script += &format!(
        "exec {PODMAN} run --rm {} --volume /usr:/usr:ro --rootfs \"$0\" \"$@\"",
        words.join(" ")
    );

    // A project may have several, each in a folder of its own.
    let folder = Path::new(&source.name)
        .parent()
        .filter(|dir| dir.parent().is_some_and(|it| it.ends_with(".devcontainer")));
    let name = folder
        .map_or(Path::new(&source.name).file_stem(), Path::file_name)
        .unwrap_or_default()
        .to_string_lossy();
    let command = ["sh", "-c", &script, "{system}", "{program}"].map(String::from).into();
    Ok((SandboxFile::of_a_container(name.trim_start_matches('.'), command), not_run))
}

impl DevContainer {
    fn arguments(&self, folder: &str) -> Vec<String> {
        // The project's own name is the one after `/workspaces`.
        let top = Vec::from_iter(folder.split('/').take(3)).join("/");
        let usual = format!("type=bind,source=${{localWorkspaceFolder}},target={top}");
        let mut mounts = vec![self.workspace_mount.clone().unwrap_or(usual)];
        mounts.extend(self.mounts.iter().map(|mount| match mount {
            Mount::Flag(text) => text.clone(),
            Mount::Fields { r#type: kind, source, target } => {
                let source = source.as_ref().map(|it| format!(",source={it}")).unwrap_or_default();
                format!("type={kind}{source},target={target}")
            }
        }));
        let mut flags = Vec::from_iter(
            mounts.iter().filter(|it| !it.is_empty()).map(|it| ("mount", for_podman(it))),
        );

        let remote =
            self.remote_env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        flags.extend(
            self.container_env
                .iter()
                .chain(remote)
                .map(|(name, value)| ("env", format!("{name}={value}"))),
        );
        flags.extend(self.cap_add.iter().map(|name| ("cap-add", name.clone())));
        flags.extend(self.security_opt.iter().map(|option| ("security-opt", option.clone())));
        flags.push(("privileged", self.privileged.to_string()));

        let user = self.remote_user.as_ref().or(self.container_user.as_ref());
        if let Some(user) =
            user.and_then(|it| it.split(':').next()).filter(|it| !matches!(*it, "root" | "0"))
        {
            // As an editor would have it, that user owns the workspace.
            let id = if user.parse::<u16>().is_ok() { user } else { SOME_USER };
            flags.push(("user", format!("{id}:{id}")));
            for kind in ["uidmap", "gidmap"] {
                flags.extend([(kind, format!("{id}:0:1")), (kind, "0:1:1".into())]);
                flags.extend((id != "5").then(|| (kind, "5:2:1".into())));
            }
        }
        let own = flags.into_iter().map(|(flag, value)| format!("--{flag}={value}"));
        // The user's ids are mapped above.
        own.chain(self.run_args.iter().filter(|it| !it.starts_with("--userns=keep-id")).cloned())
            .collect()
    }
}

/// Docker takes a mount with no type for a volume, and has an option that does nothing on Linux.
fn for_podman(mount: &str) -> String {
    let mut options = Vec::from_iter(
        mount.split(',').map(str::trim).filter(|it| !it.starts_with("consistency=")),
    );
    if !options.iter().any(|option| option.starts_with("type=")) {
        options.push("type=volume");
    }
    options.join(",")
}

/// `word` in quotes, with each `${…}` of the format turned into the shell's.
fn for_a_shell(word: &str, folder: &str, not_run: &mut Vec<String>) -> String {
    let word = word.replace("${containerWorkspaceFolder}", folder);
    let parts = pattern(r#"\$\{([^}]*)\}|["$`\\]"#);
    let quoted = parts.replace_all(&word, |found: &Captures| {
        let Some(variable) = found.get(1) else { return format!("\\{}", &found[0]) };
        let is_a_name = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match Vec::from_iter(variable.as_str().splitn(3, ':'))[..] {
            ["localWorkspaceFolder"] => "$PWD".into(),
            [
                "localWorkspaceFolderBasename"
                | "containerWorkspaceFolderBasename"
                | "devcontainerId",
            ] => "shop".into(),
            // Files for every system join the two, of which one is empty.
            ["localEnv" | "env", "USERPROFILE"] => String::new(),
            ["localEnv" | "env", name, ref default @ ..] if is_a_name(name) && !name.is_empty() => {
                let default = default.concat().replace(['"', '$', '`', '\\', '}'], "");
                if default.is_empty() {
                    format!("${{{name}}}")
                } else {
                    format!("${{{name}:-{default}}}")
                }
            }
            ["containerEnv", "PATH", ..] => "/usr/local/bin:/usr/bin:/bin".into(),
            _ => {
                not_run.push(found[0].to_owned());
                String::new()
            }
        }
    });
    format!("\"{quoted}\"")
}
