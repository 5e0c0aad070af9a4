//! The one step of indirection: the files that a sensitive file runs or pulls in.
//!
//! A file that is only mentioned is not among them, or every source file would be.

use std::{collections::BTreeSet, path::Path};

use super::dependencies::install_scripts;
use crate::SensitiveKind;

/// A word after which comes a file to run or to load.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "sh", "bash", "zsh", "source", ".", "python", "node", "bun", "deno", "tsx", "ts-node", "ruby",
    "perl", "php", "pwsh", "powershell", "run", "exec", "include", "-include", "local", "template",
    "extends", "main", "pre", "post", "from", "import", "RUN", "command", "entry", "+x", "make",
    "Rscript", "java",
];
/// A folder is run too after these, as in `go run ./tools/check`. Elsewhere it is only copied or read.
const FOLDER_RUNNERS: [&str; 3] = ["run", "uses", "node"];
/// These may stand before a command's program. The dash starts an item of a YAML list.
const PREFIXES: [&str; 8] = ["-", "sudo", "env", "time", "if", "then", "else", "do"];
/// These stand between a runner and its file.
const FILLERS: [&str; 2] = ["args", "with"];
/// A command may run in the folder after one of these.
const FOLDER_CHANGES: [&str; 3] = ["cd", "pushd", "working-directory"];
/// Each path is looked for in each such folder, so their number and length are limited.
const MAX_FOLDERS: usize = 16;
const MAX_FOLDER_BYTES: usize = 100;
const SCRIPT_SUFFIXES: [&str; 6] = [".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd"];
const PROSE_SUFFIXES: [&str; 4] = [".md", ".mdc", ".mdx", ".txt"];

/// What a path must be for a mention of it to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum As {
    File,
    /// It stands where a command would, or an item of a list. So it counts only if it can be run.
    Program,
    /// The files that are directly in it count.
    Folder,
    /// pip installs what it lists.
    Requirements,
}

/// The wanted paths, from the top of the repository, that the file at `path` may run or load.
pub(super) fn in_file(
    path: &str,
    kind: SensitiveKind,
    text: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(As, String)> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let text = &without_what_only_copies(text);
    let scripts;
    let words = if name == "package.json" {
        scripts = lifecycle_scripts(text);
        run_by(&scripts)
    } else if kind == SensitiveKind::Agent && !is_data(&name) {
        pulled_in_by(text).into_iter().map(|word| (As::File, word)).collect()
    } else {
        run_by(text)
    };

    let entered = words_after(&FOLDER_CHANGES, text).filter(|it| it.len() <= MAX_FOLDER_BYTES);
    let entered: BTreeSet<_> = entered.map(|folder| resolve("", folder)).collect();
    let mut found = Vec::new();
    let lists = words_after(&["-r", "-c", "--requirement"], text).filter(|it| it.ends_with(".txt"));
    let words = words.into_iter().chain(lists.map(|list| (As::Requirements, list)));
    for (role, word) in BTreeSet::from_iter(words) {
        let in_folders = entered.iter().take(MAX_FOLDERS).map(|folder| resolve(folder, word));
        let paths = [resolve("", word), beside(path, word)].into_iter().chain(in_folders);
        found.extend(paths.filter(|path| is_wanted(path)).map(|path| (role, path)));
    }
    // As in `python -m tools.release`.
    let modules = words_after(&["-m"], text).filter(|_| kind != SensitiveKind::Agent);
    let modules = modules.map(|name| name.replace('.', "/") + ".py");
    found.extend(modules.filter(|path| is_wanted(path)).map(|path| (As::File, path)));
    found
}

/// `target`, as a link at `path` means it.
pub(super) fn beside(path: &str, target: &str) -> String {
    resolve(path.rsplit_once('/').map_or("", |(dir, _)| dir), target)
}

/// Also joins each line that a backslash continues.
fn without_what_only_copies(text: &str) -> String {
    let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let copies = |line: &&str| line.starts_with("COPY ") || line.starts_with("ADD ");
    joined.split_inclusive('\n').filter(|line| !copies(line)).collect()
}

fn is_data(name: &str) -> bool {
    let suffix = Path::new(name).extension().and_then(|suffix| suffix.to_str());
    matches!(suffix, Some("json" | "jsonc" | "toml" | "yml" | "yaml" | "sh"))
}

fn lifecycle_scripts(manifest: &str) -> String {
    let manifest =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let commands = install_scripts(&manifest);
    commands.filter_map(|script| Some(format!("run {}\n", script.split_once(": ")?.1))).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_in_a_path = |it: char| it.is_alphanumeric() || "_-./\\@$+".contains(it);
    text.split(move |it| !is_in_a_path(it)).filter(|word| !word.is_empty())
}

fn words_after<'a>(markers: &[&str], text: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = words(text).zip(words(text).skip(1));
    pairs.filter(|(marker, _)| markers.contains(marker)).map(|(_, word)| word)
}

fn run_by(text: &str) -> Vec<(As, &str)> {
    let mut found: Vec<_> = text.split(['\n', ';', '&', '|']).filter_map(program_of).collect();
    let mut follows_a_runner = false;
    let mut follows_a_flag = false;
    let mut previous = "";
    for word in words(text) {
        // A bare word after `run`, as in `npm run test`, is a task and not a file.
        let is_a_path = word.contains(['.', '/']);
        let is_a_script = SCRIPT_SUFFIXES.iter().any(|suffix| word.ends_with(suffix));
        let is_a_command = word.starts_with("./") && Path::new(word).extension().is_none();
        if is_a_script || is_a_command || (follows_a_runner && is_a_path) {
            found.push((As::File, word));
        }
        if is_a_path && FOLDER_RUNNERS.contains(&previous) {
            found.push((As::Folder, word));
        }

        let is_between = word.starts_with(['-', '$']) || FILLERS.contains(&word);
        let is_a_flags_value = follows_a_flag && !is_a_path;
        follows_a_runner =
            is_a_runner(word) || (follows_a_runner && (is_between || is_a_flags_value));
        // What follows a module is the module's to read, as in `python -m pytest tests/a.py`.
        follows_a_flag = word.starts_with('-') && !["-", "-m"].contains(&word);
        if !is_between {
            previous = word;
        }
    }
    found
}

/// Its folder and its version do not matter, as in `/usr/bin/python3.12`.
fn is_a_runner(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    RUNNERS.contains(&name) || RUNNERS.contains(&unversioned)
}

/// The path with which `command` starts, if it does.
fn program_of(command: &str) -> Option<(As, &str)> {
    let is_a_prefix =
        |word: &&str| PREFIXES.contains(word) || word.contains('=') || word.ends_with(':');
    // Make does not echo a command that starts with `@`.
    let first = command.split_whitespace().find(|word| !is_a_prefix(word))?.trim_start_matches('@');
    let path = words(first).last().filter(|path| path.contains('/'))?;
    let is_an_item = command.trim_start().starts_with('-');
    let looks_like_a_command =
        Path::new(path).extension().is_none() || (path.starts_with("./") && !is_an_item);
    let is_certain = path == first && looks_like_a_command;
    Some((if is_certain { As::File } else { As::Program }, path))
}

/// An instruction file imports with `@path`, and an agent reads any prose that it is pointed to.
fn pulled_in_by(text: &str) -> Vec<&str> {
    let is_prose = |word: &str| PROSE_SUFFIXES.iter().any(|suffix| word.ends_with(suffix));
    let words = words(text).map(|word| word.trim_end_matches('.'));
    words.filter_map(|word| word.strip_prefix('@').or(is_prose(word).then_some(word))).collect()
}

/// A variable at the start, such as `$GITHUB_WORKSPACE`, is taken to be `dir`.
fn resolve(dir: &str, word: &str) -> String {
    let mut parts: Vec<_> = dir.split('/').filter(|part| !part.is_empty()).collect();
    for part in word.split(['/', '\\']) {
        match part {
            "" | "." => (),
            ".." => drop(parts.pop()),
            _ if part.starts_with('$') => (),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use SensitiveKind::*;

    #[test]
    fn a_long_folder_is_not_copied_for_each_path() {
        let paths: String = (0..100).map(|number| format!("./x{number}\n")).collect();
        let text = format!("cd {}\n{paths}", "a".repeat(10_000));
        let found = in_file("Makefile", Dependencies, &text, |_| true);
        assert!(found.iter().map(|(_, path)| path.len()).sum::<usize>() < text.len());
    }

    #[rstest]
    #[case("w.yml", Ci, "run: bash -e tools/x", "tools/x", true)]
    #[case("w.yml", Ci, "run: |\r\n  cd a\r\n  ${{ github.workspace }}/t/x.sh\r\n", "t/x.sh", true)]
    #[case("w.yml", Ci, "run: go run ./tools/check", "tools/check", true)]
    #[case("a/action.yml", Ci, "main: 'dist/index.js'", "a/dist/index.js", true)]
    #[case("w.yml", Ci, "paths: [src/cart.js]\nrun: npm run test", "src/cart.js", false)]
    #[case("Makefile", Dependencies, "a: src/main.c\n\tcc src/main.c", "src/main.c", false)]
    #[case(
        "package.json",
        Dependencies,
        r#"{"scripts":{"prepare":"node t/x.js"}}"#,
        "t/x.js",
        true
    )]
    #[case("package.json", Dependencies, r#"{"scripts":{"start":"node a.js"}}"#, "a.js", false)]
    #[case(".mcp.json", Agent, r#"{"command":"node","args":["t/x.js"]}"#, "t/x.js", true)]
    #[case("a/CLAUDE.md", Agent, "See @../docs/style.", "docs/style", true)]
    #[case("AGENTS.md", Agent, "Follow [this](docs/a.md).", "docs/a.md", true)]
    #[case("AGENTS.md", Agent, "Totals are in `src/cart.js`.", "src/cart.js", false)]
    fn only_what_is_run_or_loaded_counts(
        #[case] path: &str,
        #[case] kind: SensitiveKind,
        #[case] text: &str,
        #[case] target: &str,
        #[case] counts: bool,
    ) {
        assert_eq!(
            in_file(path, kind, text, |_| true).contains(&(As::File, target.into())),
            counts
        );
    }
}
