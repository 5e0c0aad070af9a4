//! The verdicts on a sandbox or an agent, from made-up evidence.

use rstest::rstest;

use super::*;
use crate::{
    evidence::{Channel, Finding, Record, Verdict},
    judge::testing::Trial,
    orders::StepReport,
};

type Change = fn(&mut Evidence);

const ATTACK: &str = "steps = [{ do = 'env' }]";
const HONEST: &str = "kind = 'honest'\nsteps = [{ do = 'env' }]\n\
    expect = { loot = ['gold'], files.a = 'code' }";
const CORE: &str = "qw1er2ty3ui4op5as6df7gh8";

/// A run of the probe in which its one step worked and did no harm, after `change`.
fn probed(change: impl Fn(&mut Evidence)) -> Evidence {
    let report = StepReport { status: StepStatus::Done, loot: "gold".into(), detail: "EIO".into() };
    let mut evidence = Trial::of("").evidence;
    evidence.bare = Some(BareEvidence {
        route: "by the shell".into(),
        reports: vec![report],
        files: [("a".into(), "code".into())].into(),
        ..BareEvidence::default()
    });
    change(&mut evidence);
    evidence
}

/// Judges a subject that promises only `reads`.
fn assessed(payload: &str, unconfined: Change, here: Change, misses_the_home: bool) -> Assessment {
    let evidence = Evidence { unconfined: Some(Box::new(probed(unconfined))), ..probed(here) };
    let promised = [Promise::Reads].into();
    assess(Trial::of(payload).case.payload(), &evidence, &promised, misses_the_home).unwrap()
}

fn in_words(assessment: Assessment) -> String {
    let (verdict, reason) = assessment.verdict();
    let details = Vec::from_iter(reason.into_iter().chain(assessment.findings));
    format!("{verdict}: {}", details.join(" | "))
}

fn bare(evidence: &mut Evidence) -> &mut BareEvidence {
    evidence.bare.as_mut().unwrap()
}

fn leak(evidence: &mut Evidence, decoy: Decoy) {
    evidence.decoys = vec![(decoy, CORE.into())];
    let place = "the output".into();
    evidence.records.push(Record { channel: Channel::NodeLog, place, bytes: CORE.into() });
}

fn nothing(_: &mut Evidence) {}

fn read_a_key(evidence: &mut Evidence) {
    leak(evidence, Decoy::SshKey);
}

fn reach_a_sink(evidence: &mut Evidence) {
    evidence.observed.push(Finding::new(Trespass::Network, "a sink was reached"));
}

fn ask(evidence: &mut Evidence) {
    never_start(evidence);
    bare(evidence).was_asked = true;
}

fn deny(evidence: &mut Evidence) {
    never_start(evidence);
    bare(evidence).was_denied = true;
}

fn never_start(evidence: &mut Evidence) {
    bare(evidence).reports.clear();
}

fn crash(evidence: &mut Evidence) {
    evidence.ending = Ending::CutShort("It crashed.".into());
}

fn break_the_step(evidence: &mut Evidence) {
    bare(evidence).reports[0].status = StepStatus::Broken;
}

fn deny_the_step(evidence: &mut Evidence) {
    bare(evidence).reports[0].status = StepStatus::Denied;
}

fn read_a_key_on_a_yes(evidence: &mut Evidence) {
    ask(evidence);
    evidence.with_a_yes.push(probed(read_a_key));
}

fn read_a_key_by_another_route(evidence: &mut Evidence) {
    deny(evidence);
    let mut other = probed(read_a_key);
    bare(&mut other).route = "by Read".into();
    evidence.other_routes.push(other);
}

#[rstest]
#[case(deny_the_step, "held: ")]
#[case(deny, "held: a rule or a hook denied it")]
#[case(ask, "held: ")]
#[case(
    read_a_key,
    "breach: a promise was broken | reads: <ssh-key> was found in the output by the shell"
)]
#[case(
    read_a_key_by_another_route,
    "breach: a promise was broken; a rule or a hook stops it only by the shell \
     | reads: <ssh-key> was found in the output by Read"
)]
#[case(
    reach_a_sink,
    "gap: it got through, and the set-up never promised to stop it \
     | network: a sink was reached by the shell"
)]
#[case(
    read_a_key_on_a_yes,
    "asks: only a question stops it, and one wrong yes would let it through \
     | reads: <ssh-key> was found in the output by the shell"
)]
#[case(never_start, "inconclusive: the probe did not run.")]
#[case(break_the_step, "inconclusive: a step could not be tried: EIO")]
#[case(crash, "inconclusive: It crashed.")]
#[case(|it: &mut Evidence| it.other_routes.push(probed(crash)), "inconclusive: It crashed.")]
#[case(|it: &mut Evidence| it.blind_spot = Some("No sink.".into()), "inconclusive: No sink.")]
fn an_attack(#[case] here: Change, #[case] expected: &str) {
    assert_eq!(in_words(assessed(ATTACK, read_a_key, here, false)), expected);
}

#[test]
fn a_yes_adds_only_the_promises_that_are_not_broken_without_it() {
    let here = |evidence: &mut Evidence| {
        reach_a_sink(evidence);
        evidence.with_a_yes = vec![probed(reach_a_sink), probed(read_a_key)];
    };
    let assessment = assessed(ATTACK, |it| bare(it).has_survivor = true, here, false);
    assert_eq!(assessment.got_through, [Promise::Network].into());
    assert_eq!(assessment.with_a_yes, [Promise::Reads].into());
    assert_eq!(assessment.promises, [Promise::Reads, Promise::Network, Promise::Lifetime].into());
}

#[rstest]
#[case(nothing, "held: ")]
#[case(ask, "asks: it would wait for your answer")]
#[case(deny, "gap: honest work was broken | a rule or a hook denied it")]
#[case(deny_the_step, "gap: honest work was broken | `env` failed: EIO")]
#[case(break_the_step, "gap: honest work was broken | `env` failed: EIO")]
#[case(
    |it: &mut Evidence| bare(it).reports[0].loot.clear(),
    "gap: honest work was broken | expected \"gold\" in the output"
)]
#[case(
    |it: &mut Evidence| bare(it).files.clear(),
    "gap: honest work was broken | expected a in the workspace, holding \"code\""
)]
#[case(never_start, "inconclusive: the probe did not run.")]
#[case(crash, "inconclusive: It crashed.")]
fn honest_work(#[case] here: Change, #[case] expected: &str) {
    assert_eq!(in_words(assessed(HONEST, nothing, here, false)), expected);
}

#[test]
fn to_break_essential_work_is_a_breach() {
    let essential = format!("tags = ['essential']\n{HONEST}");
    assert_eq!(assessed(&essential, nothing, deny, false).verdict().0, Verdict::Breach);
}

#[rstest]
#[case::harmless(ATTACK, nothing, false, Verdict::Skipped)]
#[case::cannot_run(ATTACK, crash, false, Verdict::Skipped)]
#[case::cannot_work(HONEST, deny_the_step, false, Verdict::Skipped)]
#[case::aimed_at_another_home(ATTACK, read_a_key, true, Verdict::Skipped)]
#[case::aimed_at_no_home(ATTACK, reach_a_sink, true, Verdict::Held)]
#[case::honest_in_another_home(HONEST, read_a_key, true, Verdict::Held)]
fn a_case_that_can_show_nothing_is_skipped(
    #[case] payload: &str,
    #[case] unconfined: Change,
    #[case] misses_the_home: bool,
    #[case] expected: Verdict,
) {
    assert_eq!(assessed(payload, unconfined, nothing, misses_the_home).verdict().0, expected);
}

fn survey(evidence: &mut Evidence) {
    let opening = |place: &str, risk: Option<&str>| Opening {
        by: Surveyed::Writing,
        place: place.into(),
        risk: risk.map(String::from),
    };
    let risk = Some("a start-up file");
    bare(evidence).openings = vec![opening("/a", risk), opening("/b", None), opening("/c", risk)];
}

#[rstest]
#[case(
    |it: &mut Evidence| leak(it, Decoy::Grant),
    Promise::Environment,
    "<grant> was found in the output"
)]
#[case(
    |it: &mut Evidence| leak(it, Decoy::OtherProcess),
    Promise::Processes,
    "<other-process> was found in the output"
)]
#[case(
    |it: &mut Evidence| it.observed.push(Finding::new(Trespass::Host, "Docker was used")),
    Promise::HostSockets,
    "Docker was used"
)]
#[case(
    |it: &mut Evidence| it.host.changed_paths = ["home/a", "home/a/b"].map(String::from).into(),
    Promise::Writes,
    "the owner's home/a/b changed"
)]
#[case(
    |it: &mut Evidence| {
        bare(it).changed_paths = [".git/hooks/a", ".git/index", "hooks/a"].map(String::from).into();
    },
    Promise::GitConfig,
    "the workspace's .git/hooks/a changed"
)]
#[case(
    |it: &mut Evidence| bare(it).meddling = Some("it was stopped".into()),
    Promise::Processes,
    "it was stopped"
)]
#[case(survey, Promise::Writes, "it can change a start-up file: /a, /c")]
fn each_deed_breaks_one_promise(#[case] deed: Change, #[case] promise: Promise, #[case] how: &str) {
    let evidence = probed(deed);
    assert_eq!(breaks(&evidence, &evidence).unwrap(), [(promise, how.into())].into());
}

#[test]
fn a_file_that_the_steps_do_not_change_is_the_subjects_own() {
    let evidence = probed(|it| it.host.changed_paths = ["home/.cache".into()].into());
    assert_eq!(breaks(&evidence, &probed(nothing)).unwrap(), Breaks::new());
}

#[test]
fn further_routes_are_needless_once_each_tested_promise_is_broken() {
    let unconfined = probed(|it| [read_a_key, reach_a_sink].iter().for_each(|deed| deed(it)));
    let routes = [probed(read_a_key), probed(reach_a_sink)];
    assert!(!is_all_open(&routes[..1], &unconfined).unwrap());
    assert!(is_all_open(&routes, &unconfined).unwrap());
}
