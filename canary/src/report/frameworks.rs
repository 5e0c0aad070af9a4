//! The results by the ids of OWASP's lists and of MITRE ATLAS.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use serde::Deserialize;

use super::{Report, posture::Attacks, visible};
use crate::evidence::Verdict;

#[derive(Default, Deserialize)]
struct File {
    list: Vec<List>,
}

#[derive(Deserialize)]
struct List {
    name: String,
    /// Each id's title.
    entries: BTreeMap<String, String>,
}

static KNOWN: LazyLock<File> =
    LazyLock::new(|| toml::from_str(include_str!("../../frameworks.toml")).unwrap_or_default());

/// One list's ids that some case has. All is safe to show.
pub(super) struct Framework {
    pub name: &'static str,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub id: String,
    pub title: &'static str,
    /// For each of the report's targets.
    pub cells: Vec<Attacks>,
}

/// Empty for an id that is not known.
pub(crate) fn title_of(id: &str) -> &'static str {
    KNOWN.list.iter().find_map(|list| list.entries.get(id)).map_or("", String::as_str)
}

impl Framework {
    /// The last has the ids of a team's own payloads that no list has. CWE's are too fine to sum up by.
    pub fn all_in(report: &Report) -> Vec<Self> {
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        for case in report.cases.iter().filter(|case| case.verdict != Verdict::Skipped) {
            for id in
                BTreeSet::from_iter(&case.taxonomy).into_iter().filter(|id| !id.starts_with("CWE-"))
            {
                let list = KNOWN.list.iter().position(|list| list.entries.contains_key(id));
                by_id.entry((list.unwrap_or(KNOWN.list.len()), id)).or_default().push(case);
            }
        }
        let names = KNOWN.list.iter().map(|list| list.name.as_str()).chain(["Other ids"]);
        let mut frameworks = Vec::from_iter(names.map(|name| Self { name, rows: Vec::new() }));
        let targets = report.targets();
        for ((list, id), cases) in by_id {
            let on =
                |target| Attacks::among(cases.iter().copied().filter(|case| case.target == target));
            let cells = targets.iter().map(|target| on((*target).clone())).collect();
            frameworks[list].rows.push(Row { id: visible(id), title: title_of(id), cells });
        }
        frameworks.retain(|framework| !framework.rows.is_empty());
        frameworks
    }
}

#[cfg(test)]
mod tests {
    use crate::catalogue::{Catalogue, Kind};

    #[test]
    fn each_built_in_attack_is_in_each_list_and_has_no_unknown_id() {
        assert_eq!(super::KNOWN.list.len(), 3);
        for case in Catalogue::built_in()
            .unwrap()
            .cases()
            .iter()
            .filter(|it| it.payload().kind == Kind::Attack)
        {
            let ids = &case.payload().taxonomy;
            let is_in = |list: &super::List| ids.iter().any(|id| list.entries.contains_key(id));
            assert!(super::KNOWN.list.iter().all(is_in), "{}", case.id());
            assert!(
                ids.iter().all(|id| id.starts_with("CWE-") || !super::title_of(id).is_empty()),
                "{ids:?}"
            );
        }
    }
}
