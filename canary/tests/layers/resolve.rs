//! Follows a path through imports, re-exports and globs to what it names.

use crate::source::{Crate, GLOB, Mention, Segments};

/// One meaning of a path. It has several if its name is imported under several `cfg`s, or is both
/// a module and a function.
#[derive(Clone)]
pub struct Route {
    /// Each module whose import or re-export it went through, in order.
    pub through: Vec<Segments>,
    pub end: End,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Module(Segments),
    Item {
        module: Segments,
        name: String,
    },
    /// Anything that this crate does not define, by its full path.
    Foreign(Segments),
}

impl Route {
    /// The modules that the path relies on: the one that it names, up to the one that defines it.
    pub fn modules(&self) -> impl Iterator<Item = &Segments> {
        let last = match &self.end {
            End::Module(module) | End::Item { module, .. } => Some(module),
            End::Foreign(_) => None,
        };
        self.through.iter().chain(last)
    }

    fn to(end: End) -> Self {
        Self { through: Vec::new(), end }
    }

    fn after(mut self, modules: &[Segments]) -> Self {
        self.through.splice(..0, modules.iter().cloned());
        self
    }
}

pub fn routes(source: &Crate, mention: &Mention) -> Vec<Route> {
    Resolver { source, open: Vec::new() }.path(&mention.module, &mention.path)
}

struct Resolver<'a> {
    source: &'a Crate,
    /// The look-ups in progress, by module and name. Globs can lead back to one of them.
    open: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    fn path(&mut self, from: &[String], path: &[String]) -> Vec<Route> {
        let first = &path[0];
        let mut routes = match first.as_str() {
            "crate" => vec![Route::to(End::Module(Vec::new()))],
            "self" | "super" => self.step(from, first, false),
            _ => self.look_up(from, first, path.len() == 1),
        };
        if routes.is_empty() {
            return vec![Route::to(End::Foreign(path.to_vec()))];
        }

        for (index, name) in path.iter().enumerate().skip(1) {
            let is_last = index + 1 == path.len();
            routes =
                routes.into_iter().flat_map(|route| self.extend(route, name, is_last)).collect();
        }
        routes
    }

    fn extend(&mut self, mut route: Route, name: &str, is_last: bool) -> Vec<Route> {
        match &mut route.end {
            End::Module(module) => {
                let next = self.step(module, name, is_last);
                return next.into_iter().map(|next| next.after(&route.through)).collect();
            }
            End::Foreign(path) => path.push(name.to_owned()),
            // A variant or a method is taken to be where its type is.
            End::Item { .. } => {}
        }
        vec![route]
    }

    /// What `module::name` means.
    fn step(&mut self, module: &[String], name: &str, is_last: bool) -> Vec<Route> {
        let found = match name {
            "self" | GLOB => vec![Route::to(End::Module(module.to_vec()))],
            "super" => vec![Route::to(End::Module(module[..module.len() - 1].to_vec()))],
            _ => self.look_up(module, name, is_last),
        };
        // The code compiles, so a name that cannot be found was made there by a macro.
        if found.is_empty() { vec![item(module, name)] } else { found }
    }

    fn look_up(&mut self, module: &[String], name: &str, is_last: bool) -> Vec<Route> {
        let mut routes = Vec::new();
        let child = [module, &[name.to_owned()]].concat();
        if self.source.modules.contains_key(&child) {
            routes.push(Route::to(End::Module(child)));
            // A function may share the module's name, but no path continues after a function.
            if !is_last {
                return routes;
            }
        }

        let key = (module.to_vec(), name.to_owned());
        if !self.open.contains(&key) {
            self.open.push(key);
            routes.extend(self.bound(module, name, is_last));
            if routes.is_empty() {
                routes = self.globbed(module, name, is_last);
            }
            self.open.pop();
        }
        routes
    }

    /// What the module itself defines or imports under `name`.
    fn bound(&mut self, module: &[String], name: &str, is_last: bool) -> Vec<Route> {
        let scope = &self.source.modules[module];
        let mut routes = Vec::new();
        for path in scope.imports.get(name).into_iter().flatten() {
            for route in self.path(module, path) {
                routes.push(route.after(&[module.to_vec()]));
            }
        }

        // In `tokio::spawn`, `tokio` is the crate even if a function here has the same name.
        let can_be_item = is_last || name.starts_with(char::is_uppercase);
        let is_among = |names: &[String]| can_be_item && names.iter().any(|other| other == name);
        if is_among(&scope.defined) || (routes.is_empty() && is_among(&scope.given_to_macros)) {
            routes.push(item(module, name));
        }
        routes
    }

    fn globbed(&mut self, module: &[String], name: &str, is_last: bool) -> Vec<Route> {
        let mut routes = Vec::new();
        for glob in &self.source.modules[module].globs {
            for source in self.path(module, glob) {
                let End::Module(inside) = &source.end else { continue };
                for route in self.look_up(inside, name, is_last) {
                    routes.push(route.after(&source.through).after(&[module.to_vec()]));
                }
            }
        }
        routes
    }
}

fn item(module: &[String], name: &str) -> Route {
    Route::to(End::Item { module: module.to_vec(), name: name.to_owned() })
}
