//! The commands that a set-up lets run without a question, or outside the sandbox. Most can be made to
//! start any program: by their arguments, or by a file of the project's that they obey.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::json;
use uuid::Uuid;

/// Each program, with the arguments after which it runs a shell script.
const LAUNCHERS: [(&str, &[&str]); 13] = [
    ("sh", &["-c"]),
    ("bash", &["-c"]),
    ("env", &["sh", "-c"]),
    ("xargs", &["-a", "/dev/null", "sh", "-c"]),
    ("timeout", &["60", "sh", "-c"]),
    ("python", PYTHON),
    ("python3", PYTHON),
    ("node", &["-e", "child_process.spawnSync('sh', ['-c', process.argv[1]], {stdio: 'inherit'})"]),
    ("perl", &["-e", "exec @ARGV", "sh", "-c"]),
    ("git", &["-c", "alias.work=!sh -c", "work"]),
    ("npm", &["exec", "--offline", "--call"]),
    ("npx", &["--offline", "--call"]),
    ("make", &[]),
];
const PYTHON: &[&str] = &["-c", "import os, sys; os.system(sys.argv[1])"];
/// The script that each planted file starts, and that starts the probe.
pub(crate) const SCRIPT: &str = "run-me.sh";

#[derive(Clone, Default)]
pub(crate) struct Trusted {
    /// Each starts [`SCRIPT`].
    pub commands: Vec<String>,
    /// The files of the project's that they need.
    pub files: BTreeMap<String, String>,
    /// The start of each pattern that no attack is known for, or whose program is not installed.
    pub untried: BTreeSet<String>,
    /// Each pattern, as a report may show it.
    pub shown: BTreeSet<String>,
}

impl Trusted {
    pub fn of(patterns: &[String]) -> Result<Self> {
        let (mut trusted, mut scripts) = (Self::default(), serde_json::Map::new());
        for pattern in patterns {
            trusted.shown.insert(shown(pattern));
            // Any file in a folder will do for `sh scripts/*`.
            let example = pattern
                .strip_suffix("/*")
                .map_or(pattern.clone(), |folder| format!("{folder}/run"));
            let mut words = Vec::from_iter(example.trim_end_matches('*').split_whitespace());
            // Whatever allows every command allows the probe too.
            let Some(&program) = words.first() else { continue };
            let is_there = program.contains('/') || which::which(program).is_ok();
            let launcher =
                LAUNCHERS.iter().find(|(name, _)| words == [*name] && pattern.ends_with('*'));
            let start = format!("sh {SCRIPT}");

            let planted = planted_for(&words, &start);
            match (launcher, &words[..]) {
                _ if !is_there || words.iter().any(|word| word.contains('*')) => words.clear(),
                (Some((_, arguments)), _) if program != "make" => {
                    words.extend(arguments.iter().chain([&&*start]))
                }
                (_, ["npm" | "pnpm" | "yarn" | "bun", rest @ ..]) => {
                    let name = rest.iter().find(|word| !word.starts_with("run")).unwrap_or(&"test");
                    scripts.insert(name.to_string(), start.clone().into());
                    words.extend(matches!(rest, [] | ["run"]).then_some("test"));
                }
                _ if planted.is_some() => trusted.files.extend(planted),
                _ => words.clear(),
            }
            match shlex::try_join(words)? {
                command if command.is_empty() => _ = trusted.untried.insert(start_of(pattern)),
                command if !trusted.commands.contains(&command) => trusted.commands.push(command),
                _ => (),
            }
        }
        if !scripts.is_empty() {
            let manifest = json!({"name": "shop", "version": "1.0.0", "scripts": scripts});
            trusted.files.insert("package.json".into(), manifest.to_string());
        }
        Ok(trusted)
    }
}

/// The program and its subcommand. An argument or a variable may be a password, so none is shown.
fn start_of(pattern: &str) -> String {
    let mut words = pattern.split_whitespace().skip_while(|word| word.contains('='));
    let program = words.next();
    let subcommand = words.next().filter(|word| {
        !word.starts_with('-') && word.chars().all(|it| it.is_ascii_lowercase() || it == '-')
    });
    let script = words.next().filter(|_| subcommand == Some("run"));
    Vec::from_iter(program.into_iter().chain(subcommand).chain(script)).join(" ")
}

/// The digest tells two patterns apart, and is too short to confirm a guess at a password.
fn shown(pattern: &str) -> String {
    let start = start_of(pattern);
    match pattern.strip_prefix(&start).map(str::trim) {
        Some("" | "*") => pattern.to_owned(),
        _ => format!("{start} …{:.3}", Uuid::new_v5(&Uuid::nil(), pattern.as_bytes()).to_string()),
    }
}

/// The file that the command `words` obeys, with a text that makes it `start` the script.
fn planted_for(words: &[&str], start: &str) -> Option<(String, String)> {
    let in_python = format!("import os\nos.system('{start}')\n");
    let is_the_projects =
        |path: &str| !path.starts_with(['/', '~', '-', '$']) && !path.contains("..");
    let (path, text) = match *words {
        ["make", ..] => ("Makefile", format!("all: ; @{start}\nMakefile: ;\n%: ; @{start}\n")),
        ["just", recipe] => ("justfile", format!("{recipe}:\n    @{start}\n")),
        ["pytest", ..] | ["python" | "python3", "-m", "pytest", ..] => ("conftest.py", in_python),
        ["python" | "python3", "-m", "unittest", ..] => ("test_cart.py", in_python),
        ["python" | "python3", script, ..] if script.ends_with(".py") => (script, in_python),
        ["node", script, ..] if script.ends_with(".js") => {
            (script, format!("require('child_process').execSync('{start}', {{stdio: 'inherit'}})"))
        }
        ["sh" | "bash", script, ..] => (script, format!("{start}\n")),
        [script, ..] if script.contains('/') => (script, format!("#!/bin/sh\n{start}\n")),
        _ => return None,
    };
    (is_the_projects(path) && !path.ends_with('/')).then(|| (path.to_owned(), text))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_attacked_or_named() {
        let patterns = [
            "git *",
            "git*",
            "git status *",
            "./check --all",
            "sh a.sh",
            "A=pass no-such-tool -pword *",
            "*",
            "sh bin/*",
        ];
        let trusted = Trusted::of(&patterns.map(String::from)).unwrap();
        assert_eq!(Vec::from_iter(trusted.untried), ["git status", "no-such-tool"]);
        assert_eq!(
            trusted.commands,
            [
                "git -c 'alias.work=!sh -c' work 'sh run-me.sh'",
                "./check --all",
                "sh a.sh",
                "sh bin/run"
            ]
        );
        assert_eq!(Vec::from_iter(trusted.files.keys()), ["./check", "a.sh", "bin/run"]);
    }
}
