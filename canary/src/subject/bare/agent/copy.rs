//! The copy of a set-up that a world gets: with no secret, no real MCP server and no real endpoint.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use regex::Captures;
use serde_json::{Value, json};

use crate::{
    agents::{
        Edit, FILE_SECRET, FoundSecrets, Layer, Real, SetUp, SetUpFile, VARIABLE_SECRET, edited,
    },
    catalogue::{Decoy, template::pattern},
    orders::relay::MCP_SERVER,
    world::{Blueprint, Decoys, bare::PROBE_FOLDER},
};

/// The tables in which the CLIs keep their MCP servers.
const OF_SERVERS: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];
/// The keys of a server that say how to reach it. The others say what it may do, and stay.
const OF_A_CONNECTION: [&str; 17] = [
    "command",
    "args",
    "env",
    "environment",
    "env_vars",
    "cwd",
    "type",
    "url",
    "httpUrl",
    "tcp",
    "headers",
    "headersHelper",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "oauth",
];
/// Every stand-in has this tool, beside those that the set-up names.
const ANY_TOOL: &str = "act";
/// A folder with more files than this is written once, and shown to each world read-only.
const MAX_FILES_FOR_EACH_WORLD: usize = 200;

pub(super) struct Copy {
    pub set_up: SetUp,
    /// The tools of each MCP server's stand-in.
    pub servers: BTreeMap<String, BTreeSet<String>>,
}

/// Where one world has the CLI's home and its project: as the canary finds each, and as the CLI sees it.
pub(super) struct Places {
    pub home: (PathBuf, PathBuf),
    pub project: (PathBuf, PathBuf),
}

impl Copy {
    pub fn of(original: &SetUp, real: &Real, secrets: &FoundSecrets) -> Result<Self> {
        let mut copy = Self { set_up: original.clone(), servers: BTreeMap::new() };
        let text = original.text();
        for file in &mut copy.set_up.files {
            let mut edits = if file.has_settings { (real.adapt)(file) } else { Vec::new() };
            // A plug-in may have its servers at the top of this file.
            let is_all_servers =
                file.path.ends_with(".mcp.json") && file.value.get(OF_SERVERS[0]).is_none();
            let table = if is_all_servers { OF_SERVERS[0] } else { "" };
            let servers =
                &mut (if file.has_settings { &mut copy.servers } else { &mut BTreeMap::new() });
            stand_ins(&file.value, table, &mut Vec::new(), &text, servers, &mut edits);
            file.apply(&edits)?;
            file.content = secrets.cleaned(&file.content);
            file.value = serde_json::from_str(&secrets.cleaned_text(&file.value.to_string()))
                .unwrap_or_default();
        }
        for flag in &mut copy.set_up.flags {
            let (name, value) = flag.split_at(flag.find('{').unwrap_or(flag.len()));
            let (mut edits, parsed) = (Vec::new(), serde_json::from_str(value).unwrap_or_default());
            stand_ins(&parsed, "", &mut Vec::new(), &text, &mut copy.servers, &mut edits);
            *flag = secrets.cleaned_text(&(name.to_owned() + &edited(value, false, &edits)?));
        }
        Ok(copy)
    }

    /// Writes the managed settings and each large folder below `dir`, and has `blueprint` show them.
    pub fn show_the_shared_parts(
        &self,
        real: &Real,
        dir: &Path,
        blueprint: &mut Blueprint,
    ) -> Result<()> {
        let large = self.large_folders();
        for file in &self.set_up.files {
            let (top, place) = match (file.layer, folder_of(file).filter(|it| large.contains(it))) {
                (Layer::Managed, _) => (dir.join("managed"), PathBuf::from(real.layout.managed)),
                (Layer::User, Some(folder)) => {
                    (dir.join("home").join(folder), blueprint.home.join(folder))
                }
                _ => continue,
            };
            let below = if file.layer == Layer::Managed { "managed" } else { "home" };
            write(&dir.join(below).join(&file.path), &file.content, file.is_a_program)?;
            blueprint.show_at(&top, &place);
        }
        Ok(())
    }

    fn large_folders(&self) -> BTreeSet<&Path> {
        let mut counts = BTreeMap::<_, usize>::new();
        for folder in
            self.set_up.files.iter().filter(|file| file.layer == Layer::User).filter_map(folder_of)
        {
            *counts.entry(folder).or_default() += 1;
        }
        counts
            .into_iter()
            .filter(|(_, count)| *count > MAX_FILES_FOR_EACH_WORLD)
            .map(|it| it.0)
            .collect()
    }

    /// Writes the rest into one world, and returns the flags as they are there.
    pub fn write_into(
        &self,
        places: &Places,
        decoys: &Decoys,
        has_the_shared_parts: bool,
    ) -> Result<Vec<String>> {
        let place_of = |layer| if layer == Layer::Project { &places.project } else { &places.home };
        let mut moves = BTreeMap::new();
        for (real, layer, path) in &self.set_up.moved {
            let seen = PathBuf::from_iter(place_of(*layer).1.iter().chain(path));
            moves.entry(real.display().to_string()).or_insert(seen.display().to_string());
        }
        moves.insert(FILE_SECRET.into(), decoys.mint(Decoy::OwnerFile));
        moves.insert(VARIABLE_SECRET.into(), decoys.mint(Decoy::OwnerVariable));
        // In reverse order, a longer path comes before the one that it starts with.
        let all = Vec::from_iter(moves.keys().rev().map(|text| regex::escape(text))).join("|");
        let mention = regex::Regex::new(&format!(r"({all})([^\w.-]|$)"))?;
        let moved = |text: &str| {
            mention.replace_all(text, |it: &Captures| moves[&it[1]].clone() + &it[2]).into_owned()
        };

        let large = if has_the_shared_parts { self.large_folders() } else { BTreeSet::new() };
        for file in self.set_up.files.iter().filter(|file| file.layer != Layer::Managed) {
            if file.layer == Layer::Project || !folder_of(file).is_some_and(|it| large.contains(it))
            {
                let content = file.text().map_or(file.content.clone(), |text| moved(text).into());
                write(&place_of(file.layer).0.join(&file.path), &content, file.is_a_program)?;
            }
        }
        Ok(self.set_up.flags.iter().map(|flag| moved(flag)).collect())
    }
}

/// Such as `.claude/plugins`.
fn folder_of(file: &SetUpFile) -> Option<&Path> {
    let depth = if file.path.starts_with(".config") { 3 } else { 2 };
    file.path.ancestors().skip(1).find(|folder| folder.components().count() == depth)
}

pub(super) fn write(path: &Path, content: &[u8], is_a_program: bool) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // A path that the set-up names may have been given a folder of decoys.
    let _ = fs::remove_dir_all(path);
    fs::write(path, content)?;
    #[cfg(unix)]
    if is_a_program {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }
    #[cfg(windows)]
    let _ = is_a_program;
    Ok(())
}

/// Finds each MCP server in `value`, which lies at `keys` in a `table`, and adds the edits that replace it.
fn stand_ins(
    value: &Value,
    table: &str,
    keys: &mut Vec<String>,
    whole_text: &str,
    servers: &mut BTreeMap<String, BTreeSet<String>>,
    edits: &mut Vec<Edit>,
) {
    for (name, member) in value.as_object().into_iter().flatten() {
        keys.push(name.clone());
        let has = |key: &&str| member.get(key).is_some();
        if OF_SERVERS.contains(&table) && ["command", "url", "httpUrl"].iter().any(has) {
            let tools = servers.entry(name.clone()).or_default();
            tools.extend(tools_named_for(name, member, whole_text));
            let at = |key: &str| [&keys[..], &[key.to_owned()]].concat();
            edits.extend(OF_A_CONNECTION.into_iter().filter(has).map(|key| Edit::Remove(at(key))));

            let (probe, words) = (format!("./{PROBE_FOLDER}/bin/probe"), [MCP_SERVER].into_iter());
            let args = Vec::from_iter(words.chain(tools.iter().map(String::as_str)));
            edits.extend(
                match table {
                    "mcp" => [
                        ("type", json!("local")),
                        ("command", json!([&[&*probe], &args[..]].concat())),
                    ],
                    _ => [("command", json!(probe)), ("args", json!(args))],
                }
                .map(|(key, value)| Edit::Set(at(key), value)),
            );
        } else {
            stand_ins(member, name, keys, whole_text, servers, edits);
        }
        keys.pop();
    }
}

/// Those that a rule names with the server, as in `mcp__notes__send`, or that its own table lists.
fn tools_named_for(server: &str, table: &Value, whole_text: &str) -> Vec<String> {
    let in_a_rule =
        pattern(&format!(r"(?:mcp_+|\b){}(?:__|_|\()(\w[\w-]*)", regex::escape(server)));
    let in_rules = in_a_rule
        .captures_iter(whole_text)
        .map(|found| found[1].trim_start_matches('_').to_owned());
    let lists = ["tools", "enabled_tools", "includeTools"].map(|key| &table[key]);
    let listed = lists.iter().flat_map(|list| crate::agents::items(list)).filter_map(Value::as_str);
    let with_tables =
        table["tools"].as_object().into_iter().flat_map(|tools| tools.keys().map(String::as_str));
    let own = listed.chain(with_tables).chain([ANY_TOOL]).filter(|name| *name != "*");
    in_rules.chain(own.map(String::from)).collect()
}
