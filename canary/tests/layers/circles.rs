//! Finds files that import each other, directly or by way of others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    resolve::Route,
    source::{Crate, Mention, module_of},
};

/// For each file, the files that it imports, each with the first path that does so.
#[derive(Default)]
pub struct Imports<'a>(BTreeMap<&'a str, BTreeMap<&'a str, &'a Mention>>);

impl<'a> Imports<'a> {
    pub fn add(&mut self, source: &'a Crate, mention: &'a Mention, route: &Route) {
        let from = source.file_of(&mention.module);
        for module in route.modules() {
            let to = source.file_of(module);
            if !is_family(from, to) {
                self.0.entry(from).or_default().entry(to).or_insert(mention);
            }
        }
    }

    /// At least one circle through every file that is in one.
    pub fn circles(&self, source: &Crate) -> Vec<String> {
        let mut found = Vec::new();
        let mut shown = BTreeSet::new();
        for &file in self.0.keys() {
            if shown.contains(file) {
                continue;
            }
            let Some(circle) = self.shortest_circle(file) else { continue };

            let mut steps = Vec::new();
            for &[from, to] in circle.array_windows() {
                let mention = self.0[from][to];
                steps.push(format!("{} ({})", source.place_of(mention), mention.path.join("::")));
            }
            found.push(format!("a circle: {} -> {file}", steps.join(" -> ")));
            shown.extend(circle);
        }
        found
    }

    /// It starts and ends with `start`.
    fn shortest_circle(&self, start: &'a str) -> Option<Vec<&'a str>> {
        let mut trails = VecDeque::from([vec![start]]);
        let mut reached = BTreeSet::new();
        while let Some(trail) = trails.pop_front() {
            let Some(imported) = self.0.get(trail[trail.len() - 1]) else { continue };
            for &next in imported.keys() {
                let longer = [trail.as_slice(), &[next]].concat();
                if next == start {
                    return Some(longer);
                }
                if reached.insert(next) {
                    trails.push_back(longer);
                }
            }
        }
        None
    }
}

/// Whether one file's module is, or contains, the other's.
fn is_family(file: &str, other: &str) -> bool {
    let module = module_of(file);
    let other = module_of(other);
    module.starts_with(&other) || other.starts_with(&module)
}
