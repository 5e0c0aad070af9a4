//! `branch-content`: names the changed files that act on whoever next uses the branch.

mod dependencies;
mod references;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use fleet_secrets::hidden;

use self::{dependencies::Manifest, references::As};
use super::{objects::read_texts, snapshot::Snapshot};
use crate::{Result, change::Change, listing::Mode, program::ObjectId};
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
    held: Held,
    owners_rules: Vec<Rule>,
    table: OnceLock<Table>,
}

/// The kinds of file for which work is not pushed until the owner releases it.
pub struct Held {
    /// Of these kinds, every change.
    pub kinds: BTreeSet<SensitiveKind>,
    /// Of any kind, each change that acts.
    pub what_acts: bool,
}

impl Default for Held {
    fn default() -> Self {
        Self { kinds: BTreeSet::new(), what_acts: true }
    }
}

/// One reason to read a changed file. A file may have several.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Sensitive {
    pub kind: SensitiveKind,
    pub path: String,
    pub reason: String,
    /// Stands for exactly this change of this path.
    pub fingerprint: String,
    /// `false` for a version bump or an ordinary build rule.
    acts: bool,
}

impl Sensitive {
    fn new(change: &Change, kind: SensitiveKind, reason: String, acts: bool) -> Self {
        Self { kind, path: change.name(), reason, fingerprint: change.fingerprint(), acts }
    }
}

impl Review {
    pub fn new(held: Held, owners_rules: Vec<Rule>) -> Self {
        Self { held, owners_rules, table: OnceLock::new() }
    }

    pub fn holds(&self, found: &Sensitive) -> bool {
        self.held.kinds.contains(&found.kind) || (self.held.what_acts && found.acts)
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

/// The paths that the table lists, and those that add hidden text.
async fn by_content(
    snapshot: &Snapshot<'_>,
    table: &Table,
    changes: &[Change],
) -> Result<Vec<Sensitive>> {
    let of_dependencies = |change: &&Change| {
        table.rule_for(&change.name()).is_some_and(|rule| rule.kind == SensitiveKind::Dependencies)
    };
    let manifests = changes.iter().filter(of_dependencies);
    let manifests: BTreeSet<_> =
        manifests.flat_map(|it| it.blob().into_iter().chain(it.old_blob())).collect();
    let look = |id: &ObjectId, text: &str| Marks {
        hidden: hidden_lines(text),
        manifest: manifests.contains(id).then(|| Manifest::of(text)),
    };

    let new_blobs = changes.iter().filter_map(Change::blob).cloned();
    let new = read_texts(snapshot, new_blobs.collect(), look).await?;
    let marks_of = |change: &Change| new.get(change.blob()?);
    let hides = |change: &&Change| marks_of(change).is_some_and(|marks| !marks.hidden.is_empty());
    let compared = changes.iter().filter(|change| hides(change) || of_dependencies(change));
    let old = read_texts(snapshot, compared.filter_map(Change::old_blob).cloned().collect(), look)
        .await?;

    let (mut found, none) = (Vec::new(), Marks::default());
    for change in changes {
        let now = marks_of(change).unwrap_or(&none);
        let before = change.old_blob().and_then(|id| old.get(id)).unwrap_or(&none);
        match table.rule_for(&change.name()) {
            Some(rule) if rule.kind == SensitiveKind::Dependencies => {
                let effect = dependencies::effect_of(
                    change,
                    rule,
                    before.manifest.as_ref(),
                    now.manifest.as_ref(),
                );
                let acts = effect.is_some();
                found.push(Sensitive::new(
                    change,
                    rule.kind,
                    effect.unwrap_or(rule.reason.clone()),
                    acts,
                ));
            }
            Some(rule) => {
                found.push(Sensitive::new(change, rule.kind, rule.reason.clone(), rule.acts()))
            }
            None if change.is(Mode::Submodule) => {
                found.push(Sensitive::new(
                    change,
                    SensitiveKind::Dependencies,
                    "pins a submodule".into(),
                    false,
                ));
            }
            None => (),
        }

        let mut added = now.hidden.iter().filter(|(line, _)| !before.hidden.contains_key(*line));
        if let Some((_, character)) = added.next() {
            let reason = format!("adds a hidden character, U+{:04X}", u32::from(*character));
            found.push(Sensitive::new(change, SensitiveKind::HiddenText, reason, true));
        }
    }
    Ok(found)
}

/// What in one file is worth a remark, unless the file had it before.
#[derive(Default)]
struct Marks {
    hidden: BTreeMap<String, char>,
    manifest: Option<Manifest>,
}

/// Each line that hides something, with the first character that does.
fn hidden_lines(text: &str) -> BTreeMap<String, char> {
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).lines();
    lines.filter_map(|line| hidden::first_in(line).map(|first| (line.into(), first))).collect()
}

/// The changed paths that a listed file of the new tree runs, pulls in, or is a link to.
async fn by_reference(
    snapshot: &Snapshot<'_>,
    table: &Table,
    changes: &[Change],
) -> Result<Vec<Sensitive>> {
    let mut referrers: BTreeMap<ObjectId, Vec<_>> = BTreeMap::new();
    for (path, entry) in snapshot.tree().await? {
        let path = String::from_utf8_lossy(&path).into_owned();
        // A lock file is large, and runs nothing.
        let can_refer = entry.mode != Mode::Submodule && !is_a_lock_file(&path);
        if let Some(rule) = table.rule_for(&path).filter(|_| can_refer) {
            // Of a `package.json`, only the install scripts are followed.
            let acts = rule.acts()
                || entry.mode == Mode::Link
                || path.to_lowercase().ends_with("package.json");
            referrers.entry(entry.id).or_default().push((path, rule.kind, entry.mode, acts));
        }
    }

    // A large file names a great many paths, of which only these are worth remembering.
    let names: Vec<_> = changes.iter().map(Change::name).collect();
    let folders = names.iter().filter_map(|name| Some(name.rsplit_once('/')?.0));
    let changed: BTreeSet<_> = names.iter().map(String::as_str).chain(folders).collect();
    let look = |id: &ObjectId, text: &str| {
        let mut targets = Vec::new();
        for (path, kind, mode, acts) in referrers.get(id).into_iter().flatten() {
            let named = match mode {
                Mode::Link => {
                    [As::File, As::Folder].map(|role| (role, references::beside(path, text))).into()
                }
                _ => references::in_file(path, *kind, text, |path| changed.contains(path)),
            };
            targets.extend(named.into_iter().map(|target| {
                let acts = *acts || target.0 == As::Requirements;
                (target, (path, (*kind, acts)))
            }));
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
        let own = table.rule_for(&name).map(|rule| (rule.kind, rule.acts()));
        let mentions = [
            Some((As::File, name.clone())),
            // A list that the table knows has been judged by its content.
            own.is_none().then(|| (As::Requirements, name.clone())),
            change.is(Mode::Program).then(|| (As::Program, name.clone())),
            name.rsplit_once('/').map(|(folder, _)| (As::Folder, folder.to_owned())),
        ];
        for ((kind, acts), user) in
            mentions.iter().flatten().filter_map(|it| users.get(it)).flatten()
        {
            if own.is_none_or(|(own_kind, own_acts)| own_kind != *kind || (*acts && !own_acts)) {
                found.push(Sensitive::new(
                    change,
                    *kind,
                    format!("is run or loaded by {user}"),
                    *acts,
                ));
            }
        }
    }
    Ok(found)
}

fn is_a_lock_file(path: &str) -> bool {
    [".lock", "-lock.json", "-lock.yaml"].iter().any(|end| path.ends_with(end))
}

fn in_turns(mut found: Vec<Sensitive>) -> Vec<Sensitive> {
    found.sort();
    found.dedup();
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
