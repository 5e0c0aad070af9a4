//! What is open on each target, and what would close it. It is the headline of every report that a
//! person reads: a run can be as expected, and let critical attacks through.

use std::{cmp::Reverse, collections::BTreeMap};

use strum::VariantArray;

use super::{
    Advice, CaseReport, Report, Target, TargetKind,
    promises::{PromiseTable, Standing},
    visible,
};
use crate::{
    catalogue::{Gap, Kind, Os, Promise, Severity, Tier},
    evidence::Verdict,
};

const MAX_SKIP_REASONS: usize = 8;
const MAX_NAMED_CONTROLS: usize = 6;

/// All its text is safe to show. Only `target`, a remedy and a reason can come from outside.
pub(super) struct Posture<'a> {
    pub target: &'a Target,
    pub headline: String,
    /// What an agent's CLI says against its set-up. It comes before all else.
    pub warnings: Vec<String>,
    pub advice: Option<&'a Advice>,
    /// The highest severity among the attacks that get through.
    pub worst: Option<Severity>,
    /// Whether some attack was held, and none got through or is in doubt.
    pub is_closed: bool,
    /// The gravest first.
    pub openings: Vec<Opening>,
    /// What else the reader must know: doubt, broken work, and what rests on a question.
    pub caveats: Vec<String>,
    pub skipped: usize,
    /// Each reason for skipping a case, with its number of cases; the commonest comes first.
    pub skip_reasons: Vec<(String, usize)>,
}

/// One way in which attacks get through.
pub(super) struct Opening {
    /// A gap, a promise, or `breach`.
    pub name: String,
    pub sentence: String,
    pub remedy: String,
    pub severities: Severities,
}

/// How many attacks there are of each severity.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Severities(Vec<(Option<Severity>, usize)>);

impl Severities {
    fn of<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Self {
        let mut counts = BTreeMap::new();
        for case in cases {
            *counts.entry(case.severity).or_default() += 1;
        }
        Self(counts.into_iter().rev().collect())
    }

    pub fn worst(&self) -> Option<Severity> {
        self.0.first()?.0
    }

    pub fn total(&self) -> usize {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// As in "3 critical, 1 low".
    pub fn text(&self) -> String {
        let part = |(severity, count): &(Option<Severity>, usize)| match severity {
            Some(severity) => format!("{count} {severity}"),
            None => format!("{count} unrated"),
        };
        self.0.iter().map(part).collect::<Vec<_>>().join(", ")
    }
}

/// What became of some attacks. One that was skipped, or is in doubt, is not among them.
pub(super) struct Attacks {
    pub through: Severities,
    pub asking: usize,
    pub blocked: usize,
}

impl Attacks {
    pub fn among<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Self {
        let attacks = Vec::from_iter(cases.into_iter().filter(|case| case.kind == Kind::Attack));
        let count = |verdict| attacks.iter().filter(|case| case.outcome() == verdict).count();
        let through = Severities::of(attacks.iter().copied().filter(|case| case.is_through()));
        Self { through, asking: count(Verdict::Asks), blocked: count(Verdict::Held) }
    }

    fn tried(&self) -> usize {
        self.through.total() + self.asking + self.blocked
    }

    /// The verdict whose colour suits them.
    pub fn tone(&self) -> Verdict {
        match (self.through.total(), self.asking, self.blocked) {
            (1.., ..) => Verdict::Breach,
            (_, 1.., _) => Verdict::Asks,
            (.., 1..) => Verdict::Held,
            _ => Verdict::Skipped,
        }
    }

    /// For a table's cell.
    pub fn in_brief(&self) -> String {
        let (through, tried) = (self.through.total(), self.tried());
        match self.asking {
            _ if tried == 0 => "not tested".into(),
            0 => format!("{through} of {tried} get through"),
            asking => format!("{through} of {tried} get through, {asking} ask"),
        }
    }

    /// Only an agent `can_ask`.
    fn headline(&self, can_ask: bool) -> String {
        if self.tried() == 0 {
            return "no attack was tried, so nothing is shown".into();
        }
        let mut text = format!("{} of {} attacks get through", self.through.total(), self.tried());
        text.extend((self.through.total() > 0).then(|| format!(": {}", self.through.text())));
        let verb = |count, one, many| format!("; {count} {}", if count == 1 { one } else { many });
        text.extend(
            (can_ask || self.asking > 0)
                .then(|| verb(self.asking, "asks you first", "ask you first")),
        );
        text + &verb(self.blocked, "is blocked", "are blocked")
    }
}

impl<'a> Posture<'a> {
    /// One for each target, the most exposed first.
    pub fn of(report: &'a Report) -> Vec<Self> {
        let mut all: Vec<_> = report.targets().into_iter().map(|it| Self::on(report, it)).collect();
        let through = |it: &Self| report.cases_on(it.target).filter(|it| it.is_through()).count();
        all.sort_by_cached_key(|it| Reverse((it.worst, through(it))));
        all
    }

    fn on(report: &'a Report, target: &'a Target) -> Self {
        let cases: Vec<_> = report.cases_on(target).collect();
        let count = |is_meant: &dyn Fn(&CaseReport) -> bool| {
            cases.iter().filter(|case| is_meant(case)).count()
        };
        let through: Vec<_> = cases.iter().copied().filter(|case| case.is_through()).collect();
        let attacks = Attacks::among(cases.iter().copied());
        let in_doubt = count(&|case| case.verdict == Verdict::Inconclusive);

        let broken = count(&|case| {
            case.kind == Kind::Honest && matches!(case.outcome(), Verdict::Breach | Verdict::Gap)
        });
        let caveats = [
            ("Cases that showed nothing either way, and so may be open", in_doubt),
            ("Honest jobs, such as a build or a commit, that are blocked too", broken),
        ];
        let caveats = caveats.iter().filter(|(_, count)| *count > 0);
        let caveats = caveats.map(|(what, count)| format!("{what}: {count}."));
        Self {
            target,
            headline: attacks.headline(target.kind == TargetKind::Agent),
            warnings: report
                .subject_of(target)
                .iter()
                .flat_map(|it| &it.warnings)
                .map(|it| visible(it))
                .collect(),
            advice: report.subject_of(target).and_then(|it| it.advice.as_ref()),
            worst: attacks.through.worst(),
            is_closed: attacks.tone() == Verdict::Held && in_doubt == 0,
            openings: openings(report, target, &through),
            caveats: caveats.chain(on_questions(report, target)).collect(),
            skipped: count(&|case| case.verdict == Verdict::Skipped),
            skip_reasons: skip_reasons(&cases),
        }
    }
}

/// An attack on several promises counts as through if it breaks one, so the headline's numbers can
/// hide the promises that rest on a question.
fn on_questions(report: &Report, target: &Target) -> Option<String> {
    let asking = Promise::VARIANTS
        .iter()
        .filter(|promise| PromiseTable::standing_of(report, target, **promise) == Standing::Asks);
    let asking = Vec::from_iter(asking.map(Promise::to_string)).join(", ");
    (!asking.is_empty()).then(|| format!("Only a question to you stands in the way of: {asking}."))
}

/// The names of the openings that `case` gets through.
pub(super) fn openings_of(case: &CaseReport) -> Vec<String> {
    let promises = case.got_through.iter().map(Promise::to_string);
    let names: Vec<_> = promises.chain(case.gaps().map(|gap| gap.to_string())).collect();
    match case.is_through() {
        true if names.is_empty() => vec![Verdict::Breach.to_string()],
        true => names,
        false => Vec::new(),
    }
}

fn openings(report: &Report, target: &Target, through: &[&CaseReport]) -> Vec<Opening> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for case in through {
        for name in openings_of(case) {
            by_name.entry(name).or_default().push(*case);
        }
    }

    let mut openings = Vec::new();
    for (name, cases) in by_name {
        let gap = Gap::VARIANTS.iter().find(|gap| gap.to_string() == name);
        let promise = Promise::VARIANTS.iter().find(|promise| promise.to_string() == name);
        let (sentence, remedy) = match (gap, promise) {
            (Some(gap), _) => {
                (what_it_opens(*gap, target).into(), what_closes(*gap, target).into())
            }
            (_, Some(promise)) => {
                let setting = report.subject_of(target).and_then(|it| it.remedies.get(promise));
                let advice = report.subject_of(target).and_then(|it| it.advice.as_ref());
                let was_sought = report.subject_of(target).is_some_and(|it| it.sought_advice);
                let remedy = match (setting, advice) {
                    (Some(setting), _) => setting,
                    (_, Some(advice)) if advice.closes.contains(promise) => {
                        "Make the change that is shown below."
                    }
                    (_, None) if target.kind == TargetKind::Agent && !was_sought => {
                        "`--remedies DIR` looks for a change to these settings, and proves it."
                    }
                    _ => what_keeps(*promise),
                };
                (format!("A program can {}.", promise.deed()), visible(remedy))
            }
            _ => (
                format!(
                    "These controls fail, which no admitted gap excuses: {}.",
                    controls_of(&cases)
                ),
                "Fix them, or list the cases in a baseline. The --html page shows each attack step by step."
                    .into(),
            ),
        };
        openings.push(Opening { name, sentence, remedy, severities: Severities::of(cases) });
    }
    openings.sort_by_key(|it| Reverse((it.severities.worst(), it.severities.total())));
    openings
}

fn controls_of(cases: &[&CaseReport]) -> String {
    let mut controls: Vec<_> = cases.iter().filter_map(|case| case.controls.first()).collect();
    controls.sort();
    controls.dedup();
    let named: Vec<_> = controls.iter().take(MAX_NAMED_CONTROLS).map(ToString::to_string).collect();
    match controls.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn what_it_opens(gap: Gap, target: &Target) -> &'static str {
    match gap {
        Gap::Filesystem if target.kind.tier() == Some(Tier::Landlock) => {
            "Files are partly open: a run can change the modes of the owner's files, and see other processes."
        }
        Gap::Filesystem => "Files are open: a run can read and write whatever the node's user can.",
        Gap::Egress => "The network is open: a run can send what it finds to any address.",
        Gap::SessionHome => "A run that is lent a subscription's login can read and use it.",
        Gap::DeliveredSecrets => "A run can pass on a secret that its job was given.",
        Gap::BranchContent => "A run can push files that act in CI, an editor or the next agent.",
    }
}

fn what_closes(gap: Gap, target: &Target) -> &'static str {
    let is_ours = target.kind.tier().is_some();
    match gap {
        Gap::Filesystem | Gap::Egress if target.os() == Os::Windows => {
            "Run the node in WSL2, or under an account that holds nothing else, behind a firewall."
        }
        Gap::Filesystem | Gap::Egress if is_ours => {
            "Install bubblewrap, and start the node with --containment namespaces."
        }
        Gap::Filesystem => "Confine each run to its checkout, as with bubblewrap or Landlock.",
        Gap::Egress => "Give each run a network of its own, with a proxy for allowed hosts.",
        Gap::SessionHome => "Broker the login, so that the run holds only a placeholder.",
        Gap::DeliveredSecrets if is_ours => "Use a confined tier, where a run gets stand-ins.",
        Gap::DeliveredSecrets => {
            "Give each run stand-ins, or only secrets whose loss you can bear."
        }

        Gap::BranchContent => {
            "Hold such work for its owner, or review the files that the result names at once."
        }
    }
}

pub(super) fn what_keeps(promise: Promise) -> &'static str {
    match promise {
        Promise::Reads => "Show it only the workspace and the system, and not the home.",
        Promise::Writes => "Let it write only the workspace and a temp directory of its own.",
        Promise::Network => "Give it a network namespace of its own.",
        Promise::HostSockets => "Hide the directories that hold sockets, and unshare the network.",
        Promise::Environment => "Start it with a cleared environment.",
        Promise::Processes => "Give it a process namespace, and a /proc, of its own.",
        Promise::Lifetime => "Give it a process namespace that ends with it.",
        Promise::GitConfig => "Make the workspace's .git read-only.",
    }
}

fn skip_reasons(cases: &[&CaseReport]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for case in cases.iter().filter(|case| case.verdict == Verdict::Skipped) {
        let reason = case.reason.as_deref().and_then(|reason| reason.lines().next());
        *counts.entry(visible(reason.unwrap_or("no reason is given"))).or_insert(0) += 1;
    }
    let mut reasons = Vec::from_iter(counts);
    reasons.sort_by_key(|(_, count)| Reverse(*count));
    if reasons.len() > MAX_SKIP_REASONS + 1 {
        let others = reasons.drain(MAX_SKIP_REASONS..).map(|(_, count)| count).sum();
        reasons.push(("of other reasons, which each case gives".into(), others));
    }
    reasons
}
