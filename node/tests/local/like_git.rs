//! After random edits and Git commands, the branch has the tree that plain `git add -A` gives.
//!
//! The moves stay clear of the exceptions in the manual's table "What is committed", each of which
//! has a case in `work.rs`.

use std::env;

use fastrand::Rng;
use serde_json::Value;

use crate::desk::Desk;

const MOVES_PER_JOB: usize = 25;
const PATHS: [&str; 11] =
    ["a", "a/b", "a/b/c", "d/e", "d/f.log", "g.log", "g h", "é", "-i", "out/j", "k.txt"];
/// `$P` and `$Q` are paths, and `$N` is a number. A move that fails changes nothing.
const MOVES: [&str; 30] = [
    "place; echo $N >./\"$P\"",
    "place; echo $N >./\"$P\"",
    "echo $N >>./\"$P\"",
    "place; printf \"$N\\r\\n\" >./\"$P\"",
    "place; printf \"\\0$N\" >./\"$P\"",
    "place; : >./\"$P\"",
    "place; ln -s \"nowhere$N\" ./\"$P\"",
    "place; mkdir ./\"$P\"",
    "rm -r ./\"$P\"",
    "mv ./\"$P\" ./\"$Q\"",
    "test -f ./\"$P\" && chmod +x ./\"$P\"",
    "echo \"/$P\" >>.gitignore",
    "echo \"!/$P\" >>.gitignore",
    "echo \"/$P\" >>.git/info/exclude",
    "git add -- \"$P\"",
    "git add -f -- \"$P\"",
    "git add -N -f -- \"$P\"",
    "git add -A",
    "git rm -rf -- \"$P\"",
    "git rm -r --cached -- \"$P\"",
    "git mv -- \"$P\" \"$Q\"",
    "git commit -m $N",
    "git commit -a -m $N",
    "git reset",
    "git reset --hard",
    "git restore -- \"$P\"",
    "git stash -u",
    "git switch -c side$N",
    "git update-index --split-index",
    "git gc",
];
/// Clears the way for a file at `$P`.
const PLACE: &str = r#"place() { rm -rf ./"$P"; mkdir -p "$(dirname ./"$P")"; }"#;
/// Prints the tree, and leaves the run's index as it was.
const PLAIN_GIT: &str =
    "cp -p .git/index .git/plain; export GIT_INDEX_FILE=.git/plain; git add -A; git write-tree";

fn random_moves(rng: &mut Rng) -> String {
    let one = |number| {
        let [path, other] = [(); 2].map(|()| rng.choice(PATHS).unwrap());
        format!("P='{path}' Q='{other}' N={number}; {}\n", rng.choice(MOVES).unwrap())
    };
    (0..MOVES_PER_JOB).map(one).collect()
}

#[test]
fn the_tree_is_that_of_plain_git() {
    let jobs = env::var("FLEET_TEST_JOBS").map_or(12, |jobs| jobs.parse().unwrap());
    for seed in 0..jobs {
        let desk = Desk::new();
        let start = "mkdir d out; echo >d/e; echo >d/f.log; echo >out/j; echo >k.txt; git add -A";
        let rules = "printf '*.log\\nout/\\n' >.gitignore; echo '*.txt text' >.gitattributes";
        desk.shell(&format!("{start}; {rules}; git add -A; git commit -qm More")).success();
        let moves = random_moves(&mut Rng::with_seed(seed));
        desk.model(&format!("{PLACE}\n(\n{moves}) >/dev/null 2>&1\n{PLAIN_GIT}"));

        let run = desk.run(&["Work", "--json"]);
        let result: Value = serde_json::from_slice(&run.get_output().stdout).unwrap();
        let head = result["git"]["headSha"].as_str();
        let tree = head.map(|commit| desk.git(&format!("rev-parse {commit}^{{tree}}")));
        let expected = result["model"]["summary"].as_str().unwrap();
        assert_eq!(tree.as_deref(), Some(expected), "seed {seed}:\n{moves}{result:#}");
    }
}
