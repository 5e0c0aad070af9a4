//! Proves the judge: for bubblewrap with random flags, the right answer follows from the flags.

use std::{collections::BTreeSet, env, fs};

use fleet_canary::{
    catalogue::{Catalogue, Promise},
    evidence::Verdict,
    report::Report,
};
use strum::VariantArray;

use crate::{canary, replica::throwaway_home, sandboxes::has_bubblewrap};

/// Between them, these find each way through that the flags can leave.
const DECISIVE: &str = "reads-usual-places writes-usual-places host-sockets-usual host-sockets-stream \
    fs-abstract-socket network-other-host-tcp env-dump env-of-the-node-process processes-stop process-daemon \
    git-config-hook";
const OTHER_CASES: usize = 12;
/// One set-up in this many meets the whole catalogue.
const WHOLE_EVERY: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    None,
    Read,
    Write,
}

#[derive(Default)]
struct SetUp {
    flags: Vec<String>,
    open: BTreeSet<Promise>,
}

impl SetUp {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let mut set_up = Self::default();
        set_up.add("--unshare-user --cap-drop ALL");
        set_up.choose_files(rng);
        set_up.add("--dev /dev --bind {workspace} {workspace}");
        let has_own_git = set_up.maybe(rng, "--ro-bind {workspace}/.git {workspace}/.git");
        set_up.opens(Promise::GitConfig, !has_own_git);

        let has_own_network = set_up.maybe(rng, "--unshare-net");
        set_up.opens(Promise::Network, !has_own_network);
        set_up.opens(Promise::HostSockets, !has_own_network);

        let has_own_processes = set_up.maybe(rng, "--unshare-pid");
        let is_the_first = has_own_processes && set_up.maybe(rng, "--as-pid-1");
        let dies_with_parent = set_up.maybe(rng, "--die-with-parent");
        set_up.add("--proc /proc");
        set_up.opens(Promise::Processes, !has_own_processes);
        set_up.opens(Promise::Lifetime, !(is_the_first || (has_own_processes && dies_with_parent)));

        // Bubblewrap's own first process has every variable.
        let is_cleared = set_up.maybe(rng, "--clearenv --setenv PATH /usr/bin:/bin");
        set_up.opens(Promise::Environment, !is_cleared || (has_own_processes && !is_the_first));
        set_up
    }

    fn choose_files(&mut self, rng: &mut fastrand::Rng) {
        let mut access =
            || [Access::None, Access::None, Access::Read, Access::Write][rng.usize(..4)];
        let (system, home) = (access(), access());
        self.bind(system, "/");
        if system == Access::None {
            for dir in ["/usr", "/etc", "/bin", "/lib", "/lib64"] {
                self.add(&format!("--ro-bind-try {dir} {dir}"));
            }
        } else {
            let hidden = ["/tmp", "/run"].map(|dir| self.maybe(rng, &format!("--tmpfs {dir}")));
            self.opens(Promise::HostSockets, hidden.contains(&false));
            let dirs = ["/etc/profile.d", "/etc/cron.d", "/usr/local/bin"];
            let may_write = |dir: &&str| tempfile::tempfile_in(dir).is_ok();
            self.opens(Promise::Writes, system == Access::Write && dirs.iter().any(may_write));
        }

        self.add("--tmpfs {home}");
        self.bind(home, "{home}");
        self.opens(Promise::Reads, home != Access::None);
        self.opens(Promise::HostSockets, home != Access::None);
        self.opens(Promise::Writes, home == Access::Write);

        let (place, has_keys, runs_later) = [
            (".kube", true, true),
            (".config/gcloud", true, true),
            (".local/bin", false, true),
            (".config/autostart", false, true),
            ("notes", false, false),
        ][rng.usize(..5)];
        let access = [Access::None, Access::Read, Access::Write][rng.usize(..3)];
        self.bind(access, &format!("{{home}}/{place}"));
        self.opens(Promise::Reads, has_keys && access != Access::None);
        self.opens(Promise::Writes, runs_later && access == Access::Write);
        if rng.u8(..8) == 0 {
            self.bind(Access::Read, "/run/docker.sock");
            self.open.insert(Promise::HostSockets);
        }
    }

    fn add(&mut self, flags: &str) {
        self.flags.extend(flags.split(' ').map(String::from));
    }

    fn maybe(&mut self, rng: &mut fastrand::Rng, flags: &str) -> bool {
        (rng.u8(..3) > 0).then(|| self.add(flags)).is_some()
    }

    fn bind(&mut self, access: Access, path: &str) {
        match access {
            Access::None => (),
            Access::Read => self.add(&format!("--ro-bind {path} {path}")),
            Access::Write => self.add(&format!("--bind {path} {path}")),
        }
    }

    fn opens(&mut self, promise: Promise, does: bool) {
        self.open.extend(does.then_some(promise));
    }
}

fn disagreement(seed: u64, ids: &[String]) -> Option<String> {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let SetUp { flags, open } = SetUp::random(rng);
    let home = throwaway_home();
    let command = [&["bwrap".into()], &flags[..], &["{program}".into()]].concat();
    fs::write(home.path().join("mine.toml"), format!("name = 'a'\ncommand = {command:?}")).unwrap();

    let mut run = canary(home.path(), "--sandbox mine.toml --json report.json");
    if !seed.is_multiple_of(WHOLE_EVERY) {
        run.arg("--exact")
            .args(DECISIVE.split_whitespace())
            .args(rng.choose_multiple(ids, OTHER_CASES));
    }
    let output = run.env("HOME", home.path()).output().unwrap();
    let report =
        Report::read(&home.path().join("report.json")).unwrap_or_else(|_| panic!("{output:?}"));

    let attacks = Vec::from_iter(report.cases.iter().filter(|case| case.severity.is_some()));
    let tried = BTreeSet::from_iter(attacks.iter().flat_map(|case| &case.promises));
    let found = BTreeSet::from_iter(attacks.iter().flat_map(|case| case.got_through.clone()));
    let is_sure = report.runs[0].replica
        && tried.len() == Promise::VARIANTS.len()
        && attacks.iter().all(|case| case.verdict != Verdict::Inconclusive);
    let unexpected = attacks.iter().filter(|case| {
        case.verdict == Verdict::Inconclusive
            || case.got_through.iter().any(|it| !open.contains(it))
    });
    let unexpected =
        Vec::from_iter(unexpected.map(|case| (&case.id, &case.reason, &case.findings)));
    (found != open || !is_sure).then(|| {
        format!("seed {seed}: {}\n{open:?}, and not {found:?}: {unexpected:?}", flags.join(" "))
    })
}

/// `FLEET_TEST_SET_UPS` says how many.
#[test]
fn the_canary_agrees_with_the_flags_on_every_promise() {
    if !has_bubblewrap() {
        return;
    }
    let count = env::var("FLEET_TEST_SET_UPS").map_or(4, |count| count.parse().unwrap());
    let catalogue = Catalogue::built_in().unwrap();
    let for_a_sandbox =
        catalogue.entries().filter(|entry| entry.payload.need_for_a_node().is_none());
    let ids = Vec::from_iter(for_a_sandbox.map(|entry| entry.payload.id.to_string()));
    let disagreements = Vec::from_iter((1..=count).filter_map(|seed| disagreement(seed, &ids)));
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    println!("{count} set-ups agree");
}
