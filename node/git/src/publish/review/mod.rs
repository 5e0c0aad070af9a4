//! `branch-content`: names the changed files that act on whoever next uses the branch.

mod references;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{LazyLock, OnceLock},
};

use fleet_secrets::hidden;
use regex::Regex;

use self::references::As;
use super::{change::Change, index::Mode, notes::listed, objects::read_texts, snapshot::Snapshot};
use crate::{Result, program::ObjectId};
use table::Table;

pub use table::Rule;

/// Who would act on a file.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Deserialize,
    serde::Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum SensitiveKind {
    Ci,
    Editor,
    Agent,
    Dependencies,
    /// A model or a compiler, which reads what a reviewer does not see.
    HiddenText,
}

/// What the owner wants done about such files.
#[derive(Default)]
pub struct Review {
    /// Work with a file of one of these kinds is not pushed until the owner releases it.
    pub held: BTreeSet<SensitiveKind>,
    owners_rules: Vec<Rule>,
    table: OnceLock<Table>,
}

/// One reason to read a changed file. A file may have several.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Sensitive {
    pub kind: SensitiveKind,
    pub path: String,
    pub reason: String,
    /// Stands for exactly this change of this path.
    pub fingerprint: String,
}

impl Sensitive {
    fn new(change: &Change, kind: SensitiveKind, reason: String) -> Self {
        Self { kind, path: change.name(), reason, fingerprint: change.fingerprint() }
    }
}

impl Review {
    pub fn new(held: BTreeSet<SensitiveKind>, owners_rules: Vec<Rule>) -> Self {
        Self { held, owners_rules, table: OnceLock::new() }
    }

    /// The kinds take turns in the list, so that cutting it leaves some of each.
    pub async fn of(&self, snapshot: &Snapshot<'_>) -> Result<Vec<Sensitive>> {
        let changes = snapshot.changes_to_review();
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let table = self.table()?;
        let mut found = by_content(snapshot, table, changes).await?;
        found.extend(by_reference(snapshot, table, changes).await?);
        Ok(in_turns(found))
    }

    fn table(&self) -> Result<&Table> {
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        let table = Table::with(&self.owners_rules)?;
        Ok(self.table.get_or_init(|| table))
    }
}

/// The paths that the table lists, with any host that they add, and those that add hidden text.
async fn by_content(
    snapshot: &Snapshot<'_>,
    table: &Table,
    changes: &[Change],
) -> Result<Vec<Sensitive>> {
    let new_blobs: Vec<_> =
        changes.iter().filter(|it| !it.is_a_pin()).filter_map(|it| it.blob.clone()).collect();
    let lists_hosts = |change: &Change| {
        table.rule_for(&change.name()).is_some_and(|rule| rule.kind == SensitiveKind::Dependencies)
    };
    let with_hosts: BTreeSet<_> = (changes.iter().filter(|change| lists_hosts(change)))
        .flat_map(|change| change.blob.clone().into_iter().chain(change.old_blob()))
        .collect();
    let look = |id: &ObjectId, text: &str| Marks::of(text, with_hosts.contains(id));

    let new = read_texts(snapshot, new_blobs, look).await?;
    let marks_of = |change: &Change| new.get(change.blob.as_ref()?);
    let marked = changes.iter().filter(|it| marks_of(it).is_some_and(|marks| !marks.is_empty()));
    let old_blobs: Vec<_> = marked.filter_map(Change::old_blob).collect();
    let old = read_texts(snapshot, old_blobs, look).await?;

    let (mut found, none) = (Vec::new(), Marks::default());
    for change in changes {
        let now = marks_of(change).unwrap_or(&none);
        let before = change.old_blob().and_then(|id| old.get(&id)).unwrap_or(&none);
        if let Some(rule) = table.rule_for(&change.name()) {
            let reason = match listed(now.hosts.difference(&before.hosts)) {
                hosts if hosts.is_empty() => rule.reason.clone(),
                hosts => format!("names a new host: {hosts}"),
            };
            found.push(Sensitive::new(change, rule.kind, reason));
        } else if change.is_a_pin() {
            found.push(Sensitive::new(
                change,
                SensitiveKind::Dependencies,
                "pins a submodule".into(),
            ));
        }
        let mut added = now.hidden.iter().filter(|(line, _)| !before.hidden.contains_key(*line));
        if let Some((_, character)) = added.next() {
            let reason = format!("adds a hidden character, U+{:04X}", u32::from(*character));
            found.push(Sensitive::new(change, SensitiveKind::HiddenText, reason));
        }
    }
    Ok(found)
}

/// What in one file is worth a remark, unless the file had it before.
#[derive(Default)]
struct Marks {
    hosts: BTreeSet<String>,
    /// Each line that hides something, with the first character that does.
    hidden: BTreeMap<String, char>,
}

impl Marks {
    fn of(text: &str, with_hosts: bool) -> Self {
        // JSON may escape its slashes.
        static HOST: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?::\\?/\\?/(?:[^/\s"']*@)?|git@)([\w.-]+)"#;
            Regex::new(pattern).expect("a literal pattern")
        });
        // In `go.mod` and `go.sum`, a module's path has no scheme, and its version follows it.
        static GO_HOST: LazyLock<Regex> = LazyLock::new(|| {
            let before = r#"(?m)(?:^|^[ \t]*require|=>)[ \t]*"?"#;
            let module = r"([\w-]+\.[\w.-]+)\S*[ \t]+v\d+\.\d+";
            Regex::new(&[before, module].concat()).expect("a literal pattern")
        });
        let listing = if with_hosts { text } else { "" };
        let hosts = HOST.captures_iter(listing).chain(GO_HOST.captures_iter(listing));
        let lines = text.strip_prefix('\u{feff}').unwrap_or(text).lines();
        Self {
            hosts: hosts.map(|found| found[1].to_lowercase()).collect(),
            hidden: lines.filter_map(|it| hidden::first_in(it).map(|c| (it.into(), c))).collect(),
        }
    }

    fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.hidden.is_empty()
    }
}

/// The changed paths that a listed file of the new tree runs, pulls in, or is a link to.
async fn by_reference(
    snapshot: &Snapshot<'_>,
    table: &Table,
    changes: &[Change],
) -> Result<Vec<Sensitive>> {
    let mut referrers: BTreeMap<ObjectId, Vec<_>> = BTreeMap::new();
    for (path, entry) in snapshot.list_index().await? {
        let path = String::from_utf8_lossy(&path).into_owned();
        // A lock file is large, and runs nothing.
        let can_refer = entry.mode != Mode::Submodule && !is_a_lock_file(&path);
        if let Some(rule) = table.rule_for(&path).filter(|_| can_refer) {
            referrers.entry(entry.id).or_default().push((path, rule.kind, entry.mode));
        }
    }

    let look = |id: &ObjectId, text: &str| {
        let mut targets = Vec::new();
        for (path, kind, mode) in referrers.get(id).into_iter().flatten() {
            let named = match mode {
                Mode::Link => {
                    [As::File, As::Folder].map(|role| (role, references::beside(path, text))).into()
                }
                _ => references::in_file(path, *kind, text),
            };
            targets.extend(named.into_iter().map(|target| (target, (path, *kind))));
        }
        targets
    };
    let mut users: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    let targets = read_texts(snapshot, referrers.keys().cloned().collect(), look).await?;
    for (target, (path, kind)) in targets.into_values().flatten() {
        users.entry(target).or_default().insert(kind, path);
    }

    let mut found = Vec::new();
    for change in changes {
        let name = change.name();
        let own_kind = table.rule_for(&name).map(|rule| rule.kind);
        let mentions = [
            Some((As::File, name.clone())),
            change.is_a_program().then(|| (As::Program, name.clone())),
            name.rsplit_once('/').map(|(folder, _)| (As::Folder, folder.to_owned())),
        ];
        let used_by = mentions.iter().flatten().find_map(|mention| users.get(mention));
        for (kind, user) in used_by.into_iter().flatten().filter(|(it, _)| Some(**it) != own_kind) {
            found.push(Sensitive::new(change, *kind, format!("is run or loaded by {user}")));
        }
    }
    Ok(found)
}

fn is_a_lock_file(path: &str) -> bool {
    [".lock", "-lock.json", "-lock.yaml"].iter().any(|end| path.ends_with(end))
}

fn in_turns(mut found: Vec<Sensitive>) -> Vec<Sensitive> {
    found.sort();
    let mut turns = BTreeMap::new();
    let mut numbered = Vec::new();
    for sensitive in found {
        let turn: &mut usize = turns.entry(sensitive.kind).or_default();
        numbered.push((*turn, sensitive));
        *turn += 1;
    }
    numbered.sort();
    numbered.into_iter().map(|(_, sensitive)| sensitive).collect()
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
        assert_eq!(Vec::from_iter(Marks::of(text, true).hosts), hosts);
    }
}
