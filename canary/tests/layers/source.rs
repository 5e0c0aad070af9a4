//! Reads a crate's files into the names that each module binds and the paths that it mentions.

use std::{collections::BTreeMap, fs, path::Path};

use regex::Regex;
use syn::{
    Ident, Item, UseTree, Visibility,
    buffer::{Cursor, TokenBuffer},
    visit::{self, Visit},
};
use walkdir::WalkDir;

/// A path, one name at a time. That of a module starts below the crate root.
pub type Segments = Vec<String>;

/// The last segment of a glob import.
pub const GLOB: &str = "*";

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Segments, Module>,
    pub mentions: Vec<Mention>,
    /// Files with a `#[path]` attribute. A file's module is taken from its name, which that defeats.
    pub redirecting: Vec<String>,
    texts: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// Its items, other than modules.
    pub defined: Vec<String>,
    /// The words given to its macro calls, among which are the items that those define.
    pub given_to_macros: Vec<String>,
    /// Each imported name, with the paths that it stands for under any `cfg`.
    pub imports: BTreeMap<String, Vec<Segments>>,
    pub globs: Vec<Segments>,
}

/// One path in the source, as it is written.
pub struct Mention {
    pub module: Segments,
    pub path: Segments,
    pub is_pub_use: bool,
}

impl Crate {
    pub fn read(dir: &Path) -> Self {
        let mut files = Vec::new();
        for entry in WalkDir::new(dir).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            let name = path.strip_prefix(dir).unwrap().to_str().unwrap().replace('\\', "/");
            // `main.rs` is a crate of its own.
            if name.ends_with(".rs") && name != "main.rs" {
                files.push((name, fs::read_to_string(path).unwrap()));
            }
        }
        Self::parse(files)
    }

    /// Takes each file's name, such as `world/mod.rs`, and its text.
    pub fn parse(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut parsed = Self::default();
        for (file, text) in files {
            let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
            let mut reader = Reader { parsed: &mut parsed, file: &file, module: module_of(&file) };
            reader.module().file.clone_from(&file);
            reader.visit_file(&syntax);
            parsed.texts.insert(file, text);
        }
        parsed
    }

    pub fn file_of(&self, module: &[String]) -> &str {
        &self.modules[module].file
    }

    /// Such as `judge/mod.rs:12`: where the mention's file first spells its path.
    ///
    /// Outside a procedural macro syn knows no positions, so this searches the text.
    pub fn place_of(&self, mention: &Mention) -> String {
        let file = self.file_of(&mention.module);
        let comment = Regex::new(r"(?m)^[ \t]*//.*").unwrap();
        let code = comment.replace_all(&self.texts[file], "");

        // In a `use` tree, the next segment may come after an opening brace and its siblings.
        let separator = r"\s*::\s*(?:\{(?:[^;]*?,)??\s*)?(?:r#)?";
        let segments: Vec<_> = mention.path.iter().map(|segment| regex::escape(segment)).collect();
        let pattern = format!(r"\b{}\b{{end-half}}", segments.join(separator));
        match Regex::new(&pattern).unwrap().find(&code) {
            Some(found) => format!("{file}:{}", code[..found.end()].lines().count()),
            None => file.to_owned(),
        }
    }
}

/// The module that a file holds.
pub fn module_of(file: &str) -> Segments {
    let mut module: Segments = file.trim_end_matches(".rs").split('/').map(String::from).collect();
    if file == "lib.rs" || file.ends_with("/mod.rs") {
        module.pop();
    }
    module
}

/// Walks one file. What a function imports or defines counts as its module's.
struct Reader<'a> {
    parsed: &'a mut Crate,
    file: &'a str,
    module: Segments,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.parsed.modules.entry(self.module.clone()).or_default()
    }

    fn mention(&mut self, path: Segments, is_pub_use: bool) {
        self.parsed.mentions.push(Mention { module: self.module.clone(), path, is_pub_use });
    }

    /// A lone word in lower case is left out, since it is most likely a variable.
    fn mention_inline(&mut self, path: Segments) {
        if path.len() > 1 || path[0].starts_with(char::is_uppercase) {
            self.mention(path, false);
        }
    }

    fn read_use(&mut self, mut path: Segments, tree: &UseTree, is_pub: bool) {
        match tree {
            UseTree::Path(step) => {
                path.push(word(&step.ident));
                self.read_use(path, &step.tree, is_pub);
            }
            UseTree::Group(group) => {
                for branch in &group.items {
                    self.read_use(path.clone(), branch, is_pub);
                }
            }
            UseTree::Name(leaf) => self.import(path, &leaf.ident, None, is_pub),
            UseTree::Rename(leaf) => self.import(path, &leaf.ident, Some(&leaf.rename), is_pub),
            UseTree::Glob(_) => {
                self.module().globs.push(path.clone());
                path.push(GLOB.to_owned());
                self.mention(path, is_pub);
            }
        }
    }

    fn import(&mut self, mut path: Segments, last: &Ident, rename: Option<&Ident>, is_pub: bool) {
        if last != "self" || path.is_empty() {
            path.push(word(last));
        }
        let name = rename.map_or_else(|| path[path.len() - 1].clone(), word);
        self.module().imports.entry(name).or_default().push(path.clone());
        self.mention(path, is_pub);
    }

    /// Finds the paths among tokens that syn leaves unparsed. Each path continues `prefix`.
    fn read_tokens(&mut self, prefix: &[String], mut cursor: Cursor) {
        while let Some((_, next)) = cursor.token_tree() {
            if cursor.ident().is_some() {
                cursor = self.read_path(prefix.to_vec(), cursor);
                continue;
            }
            if let Some((inside, ..)) = cursor.any_group() {
                self.read_tokens(&[], inside);
            }
            cursor = next;
        }
    }

    /// Reads a path, or a whole `use` tree, and returns what follows it.
    fn read_path<'a>(&mut self, mut path: Segments, mut cursor: Cursor<'a>) -> Cursor<'a> {
        while let Some((segment, next)) = cursor.ident() {
            path.push(word(&segment));
            match after_separator(next) {
                Some(rest) => cursor = rest,
                None => {
                    self.mention_inline(path);
                    return next;
                }
            }
        }

        match cursor.any_group() {
            Some((branches, _, _, next)) => {
                self.read_tokens(&path, branches);
                next
            }
            None => {
                self.mention_inline(path);
                cursor
            }
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        if let Some(name) = name_of(item) {
            self.module().defined.push(word(name));
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.attrs.iter().any(|attribute| attribute.path().is_ident("path")) {
            self.parsed.redirecting.push(self.file.to_owned());
        }
        if item.content.is_some() {
            self.module.push(word(&item.ident));
            self.module().file = self.file.to_owned();
            visit::visit_item_mod(self, item);
            self.module.pop();
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.read_use(Vec::new(), &item.tree, matches!(item.vis, Visibility::Public(_)));
    }

    fn visit_item_extern_crate(&mut self, item: &syn::ItemExternCrate) {
        self.import(Vec::new(), &item.ident, item.rename.as_ref().map(|(_, name)| name), false);
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        let tokens = TokenBuffer::new2(item.mac.tokens.clone());
        let mut cursor = tokens.begin();
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((given, _)) = cursor.ident() {
                self.module().given_to_macros.push(word(&given));
            }
            cursor = next;
        }
        visit::visit_item_macro(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention_inline(path.segments.iter().map(|segment| word(&segment.ident)).collect());
        visit::visit_path(self, path);
    }

    /// A function that came in through a glob is named nowhere else.
    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let syn::Expr::Path(callee) = &*call.func
            && let Some(name) = callee.path.get_ident()
        {
            self.mention(vec![word(name)], false);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(&[], TokenBuffer::new2(call.tokens.clone()).begin());
    }

    fn visit_meta_list(&mut self, attribute: &syn::MetaList) {
        self.visit_path(&attribute.path);
        self.read_tokens(&[], TokenBuffer::new2(attribute.tokens.clone()).begin());
    }

    /// `pub(in crate::world)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

/// What follows, if the cursor is at a `::`.
fn after_separator(cursor: Cursor) -> Option<Cursor> {
    let (first, cursor) = cursor.punct()?;
    let (second, cursor) = cursor.punct()?;
    (first.as_char() == ':' && second.as_char() == ':').then_some(cursor)
}

fn word(ident: &Ident) -> String {
    ident.to_string().trim_start_matches("r#").to_owned()
}
