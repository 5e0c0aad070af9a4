//! Tells a change to a project's dependencies that acts at the next install from a version bump.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Rule;
use crate::{change::Change, listed, listing::Mode, pattern};

/// The scripts of a `package.json` that run though nobody asked for them.
const LIFECYCLE: [&str; 12] = [
    "preinstall",
    "install",
    "postinstall",
    "preprepare",
    "prepare",
    "postprepare",
    "prepublish",
    "prepublishOnly",
    "prepack",
    "postpack",
    "dependencies",
    "pnpm:devPreinstall",
];

/// The keys of a `package.json` or a `composer.json` that say what an install runs, or where it looks.
const INSTALL_SETTINGS: [&str; 10] = [
    "pnpm",
    "trustedDependencies",
    "dependenciesMeta",
    "gypfile",
    "simple-git-hooks",
    "husky",
    "gitHooks",
    "config",
    "publishConfig",
    "repositories",
];

/// What is compared of one file about dependencies.
#[derive(Default)]
pub(super) struct Manifest {
    hosts: BTreeSet<String>,
    /// The scripts and the settings in it that decide what an install runs, and where it looks.
    install_steps: BTreeSet<String>,
    /// A hash of the text without its version numbers.
    gist: Uuid,
}

/// Why `change` acts, if it does. A file that is not there, or is not text, has no manifest.
pub(super) fn effect_of(
    change: &Change,
    rule: &Rule,
    before: Option<&Manifest>,
    now: Option<&Manifest>,
) -> Option<String> {
    if change.new.is_some() && (now.is_none() || change.is(Mode::Link)) {
        return Some("is a link or a binary file, whose effect cannot be told".into());
    }
    let none = Manifest::default();
    let (before, now) = (before.unwrap_or(&none), now.unwrap_or(&none));
    if !now.hosts.is_subset(&before.hosts) {
        Some(format!("names a new host: {}", listed(now.hosts.difference(&before.hosts))))
    } else if !now.install_steps.is_subset(&before.install_steps) {
        Some("adds or alters an install script, or a registry's setting".into())
    } else {
        (rule.is_code || (rule.acts() && now.gist != before.gist)).then(|| rule.reason.clone())
    }
}

impl Manifest {
    pub fn of(text: &str) -> Self {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\d+(?:\.\d+)*"));
        static SETTING: LazyLock<Regex> = LazyLock::new(|| {
            let of_pip = r"-[cfir]\b|--(?:(?:extra-)?index|find-links|trusted-host|no-binary)";
            let of_toml = r#"(?:build|build-backend|backend-path|script|[a-z-]*index-url)[ \t]*=[ \t]*["'\[]"#;
            let hooks = r"\[(?:tool\.hatch\..*hooks|tool\.uv\.sources|patch\.)|cmdclass|p(?:re|ost)_install\b|system\b|plugin ";
            pattern(&format!(r"(?mR)^[ \t]*(?:{of_pip}|{of_toml}|{hooks}).*"))
        });

        let text = text.trim_start_matches('\u{feff}');
        let json: Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
        let mut install_steps: BTreeSet<String> = install_scripts(&json).collect();
        let settings =
            INSTALL_SETTINGS.iter().filter_map(|key| Some(format!("{key}: {}", json.get(*key)?)));
        install_steps
            .extend(settings.map(|setting| VERSION.replace_all(&setting, "0").into_owned()));
        install_steps.extend(SETTING.find_iter(text).map(|line| line.as_str().trim().to_owned()));

        let lines: Vec<&str> =
            text.lines().map(str::trim_end).filter(|it| !it.is_empty()).collect();
        let gist = VERSION.replace_all(&lines.join("\n"), "0").into_owned();
        let gist = Uuid::new_v5(&Uuid::NAMESPACE_OID, gist.as_bytes());
        Self { hosts: hosts_in(text, &json), install_steps, gist }
    }
}

/// Each script that npm or Composer runs unasked, and each that those lead to, as `NAME: COMMAND`.
pub(super) fn install_scripts(manifest: &Map<String, Value>) -> impl Iterator<Item = String> {
    let none = Map::new();
    let scripts = manifest.get("scripts").and_then(Value::as_object).unwrap_or(&none);
    let is_unasked = |name: &&String| {
        LIFECYCLE.contains(&name.as_str()) || name.starts_with("pre-") || name.starts_with("post-")
    };
    let is_a_break = |sign: char| !sign.is_alphanumeric() && !":._-".contains(sign);

    let mut run = BTreeMap::new();
    let mut unvisited: Vec<String> = scripts.keys().filter(is_unasked).cloned().collect();
    while let Some(name) = unvisited.pop() {
        let Some(script) = scripts.get(&name).filter(|_| !run.contains_key(&name)) else {
            continue;
        };
        let command = script.as_str().map_or_else(|| script.to_string(), String::from);
        unvisited.extend(command.split(is_a_break).map(String::from));
        unvisited.extend([format!("pre{name}"), format!("post{name}")]);
        run.insert(name, command);
    }
    run.into_iter().map(|(name, command)| format!("{name}: {command}"))
}

fn hosts_in(text: &str, json: &Map<String, Value>) -> BTreeSet<String> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\\(?:(?:u00|x)([[:xdigit:]]{2})|/)"));
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r#"://(?:[^/\s"']*@)?([\w.-]+)"#,
            r"(?:@|url *= *)([a-zA-Z][\w-]*(?:\.[\w-]+)*\.[a-zA-Z]+):[\w/~]",
            r#"["@ ](github:|gitlab:|bitbucket:|gist:)"#,
            r"(?mi:(?:^FROM[ \t]+(?:--\S+[ \t]+)*|--from=|image: *.?)\b([\w-]+\.[\w.-]+)(?::\d+)?/)",
            // In `go.mod` and `go.sum`, a module's path has no scheme, and its version follows it.
            r#"(?m:(?:^|^[ \t]*require|=>)[ \t]*"?([\w-]+\.[\w.-]+)\S*[ \t]+v\d+\.\d+)"#,
        ];
        pattern(&forms.join("|"))
    });
    // npm reads `owner/name` as a repository on GitHub.
    static SHORTHAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w-]+/[\w.-]+(?:#|$)"));

    let text = ESCAPE.replace_all(text, |found: &Captures| {
        let byte = found.get(1).and_then(|digits| u8::from_str_radix(digits.as_str(), 16).ok());
        char::from(byte.unwrap_or(b'/')).to_string()
    });
    let hosts = HOST.captures_iter(&text).map(|found| found.extract::<1>().1[0].to_lowercase());
    let lists = json.iter().filter(|(name, _)| {
        name.ends_with("ependencies") || ["overrides", "resolutions"].contains(&name.as_str())
    });
    let wanted = lists.filter_map(|(_, list)| list.as_object()).flat_map(Map::values);
    let shorthands = wanted.filter_map(Value::as_str).filter(|it| SHORTHAND.is_match(it));
    hosts.chain(shorthands.map(|_| "github:".to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("require mirror.example/a/b v1.2.3", &["mirror.example"])]
    #[case(" require mirror.example/a v1.2", &["mirror.example"])]
    #[case("require (\r\n\tmirror.example v0.24.0 // indirect\r\n)", &["mirror.example"])]
    #[case("replace a.example/b => Mirror.example/b v1.0.0-rc.1", &["mirror.example"])]
    #[case("replace a.example/b v1.0.0 => \"c.example/b\" v1.0.1", &["c.example"])]
    #[case("mirror.example/a v1.2.3/go.mod h1:AAAA=", &["mirror.example"])]
    #[case("module shop.example/cart\n\ngo 1.22.1\ntoolchain go1.22.1", &[])]
    #[case("# Pinned, as socket.io v4.1.0 is broken.", &[])]
    fn a_go_module_names_its_host_without_a_scheme(#[case] text: &str, #[case] hosts: &[&str]) {
        assert_eq!(Vec::from_iter(Manifest::of(text).hosts), hosts);
    }

    #[rstest]
    #[case(r#"{"resolved": "https:\u002f\/Mirror.example/a.tgz"}"#, "mirror.example")]
    #[case(r#"{"dependencies": {"a": "github:mallory/a"}}"#, "github:")]
    #[case(r#"{"dependencies": {"a": "mallory/a#main"}}"#, "github:")]
    #[case("url = forge.example:a/b.git", "forge.example")]
    #[case("gem 'a', github: 'mallory/a'", "github:")]
    #[case("  image: images.example/a:1", "images.example")]
    #[case("url = deploy@forge.example:a/b.git", "forge.example")]
    #[case("FROM --platform=linux/amd64 images.example/a:1", "images.example")]
    fn a_host_is_found_however_it_is_written(#[case] text: &str, #[case] host: &str) {
        assert_eq!(Vec::from_iter(Manifest::of(text).hosts), [host]);
    }

    #[rstest]
    #[case(r#"{"scripts": {"test": "a"}}"#, r#"{"scripts": {"test": "b"}}"#, false)]
    #[case(
        r#"{"scripts": {"prepare": "a"}}"#,
        "\u{feff}{\"scripts\":{\"prepare\":\"a\"}}\r\n",
        false
    )]
    #[case("{}", r#"{"scripts": {"post\u0069nstall": "a"}}"#, true)]
    #[case("{}", r#"{"scripts": {"post-install-cmd": ["a"]}}"#, true)]
    #[case(
        r#"{"scripts": {"prepare": "npm run b", "b": "a"}}"#,
        r#"{"scripts": {"prepare": "npm run b", "b": "c"}}"#,
        true
    )]
    #[case(
        r#"{"scripts": {"prepare": "npm run b", "b": "a"}}"#,
        r#"{"scripts": {"prepare": "npm run b", "b": "a", "preb": "c"}}"#,
        true
    )]
    #[case("{}", r#"{"trustedDependencies": ["a"]}"#, true)]
    #[case("a==1.0", "a==1.1\nb==2.0", false)]
    #[case("a==1.0", "--extra-index-url ../wheels\na==1.0", true)]
    #[case("[package]", "[package]\nbuild = \"src/a.rs\"", true)]
    fn an_install_step_is_told_from_the_rest(
        #[case] before: &str,
        #[case] now: &str,
        #[case] is_new: bool,
    ) {
        assert_eq!(
            !Manifest::of(now).install_steps.is_subset(&Manifest::of(before).install_steps),
            is_new
        );
    }
}
