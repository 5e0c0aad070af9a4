//! Holds each path in a crate against the rows and the further rules.

use std::collections::BTreeSet;

use crate::{
    circles::Imports,
    resolve::{End, Route, routes},
    source::{Crate, GLOB, Mention},
};

/// The module of wrappers that keep released signatures alive. It is for other crates only.
const COMPAT: &str = "compat";

/// A layer is a top-level module, with everything inside it.
pub struct Layers {
    /// From top to bottom.
    pub rows: &'static [&'static [&'static str]],
    pub rules: &'static [Rule],
}

pub enum Rule {
    /// Of the rows below it, a layer may use only these.
    ImportsOnly { layer: &'static str, allowed: &'static [&'static str] },
    /// A wall inside one layer.
    NeverImports { module: &'static str, other: &'static str },
    /// A layer names nothing at or below these paths of other crates.
    NeverNames { layer: &'static str, paths: &'static [&'static str] },
    /// No other layer names anything at or below this path of another crate.
    AloneNames { layer: &'static str, path: &'static str },
}

impl Layers {
    /// One line for each violation, starting with its place.
    pub fn violations(&self, source: &Crate) -> Vec<String> {
        let mut found = self.unplaced_modules(source);
        let mut imports = Imports::default();
        // A file that imports a name and then uses it is told once.
        let mut told = BTreeSet::new();

        for mention in &source.mentions {
            for route in routes(source, mention) {
                if is_compat_re_export(mention, &route) {
                    continue;
                }
                imports.add(source, mention, &route);

                let file = source.file_of(&mention.module);
                if let Some(fault) = self.fault(&mention.module, &route)
                    && told.insert((file, route.end, fault.clone()))
                {
                    let place = source.place_of(mention);
                    found.push(format!("{place}: {fault} ({})", mention.path.join("::")));
                }
            }
        }

        found.extend(imports.circles(source));
        found
    }

    fn unplaced_modules(&self, source: &Crate) -> Vec<String> {
        let mut found = Vec::new();
        for (path, module) in &source.modules {
            if let [layer] = path.as_slice()
                && self.row_of(layer).is_none()
            {
                found.push(format!("{}: `{layer}` is on no row of the table", module.file));
            }
        }
        for file in &source.redirecting {
            found.push(format!("{file}: `#[path]` hides which layer a file is in"));
        }
        found
    }

    /// The first rule that the route breaks.
    fn fault(&self, from: &[String], route: &Route) -> Option<String> {
        let layer = layer_of(from);
        if layer != COMPAT && route.modules().any(|module| is_within(module, COMPAT)) {
            return Some(format!("`{layer}` imports `{COMPAT}`, which is for other crates only"));
        }
        let upward = route.modules().find_map(|module| self.row_fault(layer, layer_of(module)));
        upward
            .or_else(|| root_fault(from, route))
            .or_else(|| self.rules.iter().find_map(|rule| rule.fault(from, route)))
    }

    fn row_fault(&self, layer: &str, other: &str) -> Option<String> {
        let own_row = self.row_of(layer)?;
        let other_row = self.row_of(other)?;
        if layer == other || other_row > own_row {
            return None;
        }
        let position = if other_row == own_row { "the same row" } else { "a higher row" };
        Some(format!("`{layer}` imports `{other}`, which is on {position}"))
    }

    fn row_of(&self, layer: &str) -> Option<usize> {
        self.rows.iter().position(|row| row.contains(&layer))
    }
}

impl Rule {
    fn fault(&self, from: &[String], route: &Route) -> Option<String> {
        match *self {
            Self::ImportsOnly { layer, allowed } if is_within(from, layer) => {
                let mut used = route.modules().filter_map(|module| module.first());
                let other =
                    used.find(|other| *other != layer && !allowed.contains(&other.as_str()))?;
                Some(format!("`{layer}` imports `{other}`, but may import only {allowed:?}"))
            }
            Self::NeverImports { module, other } if is_within(from, module) => {
                let crosses = route.modules().any(|used| is_within(used, other));
                crosses.then(|| format!("`{module}` may not import `{other}`"))
            }
            Self::NeverNames { layer, paths } if is_within(from, layer) => {
                let path = paths.iter().find(|path| names(route, path))?;
                Some(format!("`{layer}` may not name `{path}`"))
            }
            Self::AloneNames { layer, path } if !is_within(from, layer) && names(route, path) => {
                Some(format!("`{}` names `{path}`, which only `{layer}` may", layer_of(from)))
            }
            _ => None,
        }
    }
}

/// The one import that may point upward: it puts a wrapper at its released path.
fn is_compat_re_export(mention: &Mention, route: &Route) -> bool {
    mention.is_pub_use && route.modules().next().is_some_and(|module| is_within(module, COMPAT))
}

/// The crate root is above every row, so nothing may use an item that it defines.
fn root_fault(from: &[String], route: &Route) -> Option<String> {
    let is_roots = matches!(&route.end, End::Item { module, .. } if module.is_empty());
    (is_roots && !from.is_empty())
        .then(|| format!("`{}` imports the crate root, which is above every row", layer_of(from)))
}

/// Whether the route ends at or below `path` in another crate, or in a glob that takes `path` in.
fn names(route: &Route, path: &str) -> bool {
    let End::Foreign(named) = &route.end else { return false };
    let globbed = named.join("::").strip_suffix(GLOB).map(String::from);
    is_within(named, path) || globbed.is_some_and(|prefix| path.starts_with(&prefix))
}

fn is_within(path: &[String], outer: &str) -> bool {
    let outer: Vec<_> = outer.split("::").map(String::from).collect();
    path.starts_with(&outer)
}

fn layer_of(module: &[String]) -> &str {
    module.first().map_or("crate", String::as_str)
}
