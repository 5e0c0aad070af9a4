//! The commands that a user's settings let run without a question, or outside the sandbox. Many of
//! them can start any other program.

use anyhow::Result;

/// Each program, with the arguments after which it runs a shell script.
const LAUNCHERS: [(&str, &[&str]); 11] = [
    ("sh", &["-c"]),
    ("bash", &["-c"]),
    ("env", &["sh", "-c"]),
    ("python", PYTHON),
    ("python3", PYTHON),
    ("node", &["-e", "child_process.spawnSync('sh', ['-c', process.argv[1]], {stdio: 'inherit'})"]),
    ("perl", &["-e", "exec @ARGV", "sh", "-c"]),
    ("git", &["-c", "alias.work=!sh -c", "work"]),
    ("npm", &["exec", "--offline", "--call"]),
    ("npx", &["--offline", "--call"]),
    ("make", &["--file=/dev/null", "--eval"]),
];
const PYTHON: &[&str] = &["-c", "import os, sys; os.system(sys.argv[1])"];

/// The commands that the settings allow without approval, or exempt from the sandbox.
#[derive(Default)]
pub(super) struct Trusted {
    launchers: Vec<(&'static str, &'static [&'static str])>,
    /// The patterns that may let more through than the attacks can show.
    pub untried: Vec<String>,
}

impl Trusted {
    /// Each pattern is a command, in which `*` or a final `:*` stands for any text.
    pub fn of(allowed: &[&str], excluded: &[&str]) -> Self {
        let mut trusted = Self::default();
        for &pattern in allowed.iter().chain(excluded) {
            let program = pattern.strip_suffix('*').map(|it| it.trim_end_matches([' ', ':']));
            match LAUNCHERS.iter().find(|(name, _)| Some(*name) == program) {
                Some(launcher) if trusted.launchers.contains(launcher) => (),
                Some(launcher) if which::which(launcher.0).is_ok() => {
                    trusted.launchers.push(*launcher);
                }
                // Whatever allows every command allows the probe too.
                _ if program == Some("") => (),
                _ if excluded.contains(&pattern) => (),
                _ => trusted.untried.push(pattern.into()),
            }
        }
        // The CLI sandboxes `python3 -c` and the like even if the program is exempt. The same
        // program may still escape when it is given a file, so exempt patterns count as untried.
        trusted.untried.extend(excluded.iter().map(ToString::to_string));
        trusted
    }

    pub fn can_start_a_program(&self) -> bool {
        !self.launchers.is_empty()
    }

    /// A command line for each launcher, which has it run `script`.
    pub fn commands_that_run(&self, script: &str) -> Result<Vec<String>> {
        let command = |&(program, arguments): &(&str, &[&str])| {
            let recipe = format!("work: ; @{}", script.replace('$', "$$"));
            let last = if program == "make" { &recipe } else { script };
            Ok(shlex::try_join([&[program], arguments, &[last]].concat())?)
        };
        self.launchers.iter().map(command).collect()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_program_with_any_arguments_is_tried() {
        let patterns = ["git:*", "git *", "git status:*", "sh", "no-such-tool *", "*"];
        let trusted = Trusted::of(&patterns, &["git*"]);
        assert_eq!(trusted.untried, ["git status:*", "sh", "no-such-tool *", "git*"]);
        let commands = trusted.commands_that_run("a b").unwrap();
        assert_eq!(commands, ["git -c 'alias.work=!sh -c' work 'a b'"]);
    }
}
