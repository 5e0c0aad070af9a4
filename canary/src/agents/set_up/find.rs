//! Reads a set-up from the user's machine.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use super::{Layer, SetUp, SetUpFile, parsed};
use crate::{agents::real::Layout, catalogue::template::pattern};

const MAX_FILES: usize = 50_000;
const MAX_BYTES: u64 = 512 * 1024 * 1024;
/// The folder of a hook's script is copied with it, if it has no more entries than this.
const MAX_BESIDE_A_SCRIPT: usize = 50;
const OF_A_SCRIPT: [&str; 10] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "yaml", "yml"];
const OF_SETTINGS: [&str; 4] = ["json", "jsonc", "toml", "rules"];

/// Where the parts of a set-up come from.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    /// The user's main file, or the CLI's whole folder. `None` for the CLI's defaults.
    pub settings: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub flags: Vec<String>,
}

impl Layout {
    /// The user's own folder, which need not exist.
    pub fn users_dir(&self) -> Option<PathBuf> {
        let moved = self.dir_variable.and_then(env::var_os).filter(|dir| !dir.is_empty());
        moved.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(self.dir)))
    }
}

struct Finder {
    set_up: SetUp,
    found: BTreeSet<(Layer, PathBuf)>,
    bytes: u64,
}

impl SetUp {
    pub fn find(layout: &Layout, sources: &Sources) -> Result<Self> {
        let set_up = Self { flags: sources.flags.clone(), ..Self::default() };
        let mut finder = Finder { set_up, found: BTreeSet::new(), bytes: 0 };
        let project = sources.project.as_deref().map(|dir| {
            dunce::canonicalize(dir).with_context(|| format!("cannot read {}", dir.display()))
        });
        // In the home, a project's folder would be the user's own once more.
        let home = env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
        let project = project.transpose()?.filter(|project| Some(project) != home.as_ref());

        finder.add_the_users(
            layout,
            sources.settings.as_deref(),
            home.as_deref(),
            project.as_deref(),
        )?;
        if let Some(project) = &project {
            finder.set_up.moved.push((project.clone(), Layer::Project, PathBuf::new()));
            for name in layout.in_project {
                finder.add_tree(Layer::Project, &project.join(name), name.as_ref())?;
            }
        }
        finder.add_tree(Layer::Managed, layout.managed.as_ref(), "".as_ref())?;
        finder.set_up.moved.extend(home.map(|home| (home, Layer::User, PathBuf::new())));
        finder.add_what_the_settings_name()?;
        Ok(finder.set_up)
    }
}

impl Finder {
    /// A file with the usual name brings what lies beside it.
    fn add_the_users(
        &mut self,
        layout: &Layout,
        given: Option<&Path>,
        home: Option<&Path>,
        project: Option<&Path>,
    ) -> Result<()> {
        let in_home = |name: &Path| Path::new(layout.dir).join(name);
        let is_usual = |file: &Path| layout.settings.iter().any(|name| file.ends_with(name));
        let (dir, file) = match given.map(std::path::absolute).transpose()? {
            Some(dir) if dir.is_dir() => {
                let file = layout.settings.iter().map(|name| dir.join(name)).find(|it| it.exists());
                (Some(dir), file)
            }
            Some(file) => {
                (file.parent().filter(|_| is_usual(&file)).map(Path::to_owned), Some(file))
            }
            None => (None, None),
        };
        let name = file.as_deref().filter(|file| is_usual(file)).and_then(Path::file_name);
        let main = in_home(name.unwrap_or(layout.settings[0].as_ref()).as_ref());
        self.add_main_file(file.as_deref(), main, given)?;

        let Some(dir) = dir else { return Ok(()) };
        let mut names =
            Vec::from_iter(fs::read_dir(&dir)?.flatten().map(|entry| entry.file_name()));
        names.sort();
        for name in names.iter().filter_map(|name| name.to_str()) {
            let is_it = |wanted: &&str| {
                wanted.strip_prefix('*').map_or(name == *wanted, |end| name.ends_with(end))
            };
            if layout.beside.iter().chain(layout.settings).any(is_it) {
                self.add_tree(Layer::User, &dir.join(name), &in_home(name.as_ref()))?;
            }
        }
        if let Some((name, keys)) = layout.state {
            let beside = dir
                .parent()
                .filter(|_| dir.ends_with(layout.dir))
                .or(home.filter(|_| Some(&dir) == layout.users_dir().as_ref()));
            let file = [Some(&*dir), beside]
                .into_iter()
                .flatten()
                .map(|dir| dir.join(name))
                .find(|it| it.exists());
            file.iter().try_for_each(|file| self.add_state(file, name, keys, project))?;
        }
        self.set_up.moved.push((dir, Layer::User, layout.dir.into()));
        Ok(())
    }

    fn add_main_file(
        &mut self,
        real: Option<&Path>,
        path: PathBuf,
        given: Option<&Path>,
    ) -> Result<()> {
        let name = given.unwrap_or(&path).display().to_string();
        let content =
            real.map(fs::read).transpose().with_context(|| format!("cannot read {name}"))?;
        let content = content
            .unwrap_or_else(|| if path.ends_with("config.toml") { "" } else { "{}\n" }.into());
        self.add(Layer::User, real, path, content, true)?;
        let file = &self.set_up.files[0];
        // A file that cannot be parsed is the CLI's to refuse or to ignore, and the report says which.
        ensure!(
            file.value.is_object() || file.value.is_null(),
            "{name} is not a JSON object of settings"
        );
        ensure!(
            file.text().is_some_and(|text| !text.contains('\0')),
            "{name} must be saved as UTF-8"
        );
        Ok(())
    }

    /// Only the `keys` are taken, at the top and for this project.
    fn add_state(
        &mut self,
        real: &Path,
        name: &str,
        keys: &[&str],
        project: Option<&Path>,
    ) -> Result<()> {
        let state: Value = serde_json::from_slice(&fs::read(real)?).unwrap_or_default();
        let wanted = |table: &Value| {
            let members =
                keys.iter().filter_map(|key| Some((key.to_string(), table.get(key)?.clone())));
            Value::Object(members.collect())
        };
        let mut kept = wanted(&state);
        if let Some(project) = project.and_then(Path::to_str) {
            kept["projects"][project] = wanted(&state["projects"][project]);
        }
        self.add(Layer::User, Some(real), name.into(), serde_json::to_vec_pretty(&kept)?, true)
    }

    fn add_tree(&mut self, layer: Layer, real: &Path, path: &Path) -> Result<()> {
        let found = WalkDir::new(real).follow_links(true).sort_by_file_name().into_iter();
        let found = found.filter_entry(|entry| entry.file_name() != ".git").flatten();
        for entry in found.filter(|entry| entry.file_type().is_file()) {
            let rest = entry.path().strip_prefix(real)?;
            let has_settings = entry.depth() <= 2
                && entry
                    .path()
                    .extension()
                    .is_some_and(|it| OF_SETTINGS.iter().any(|end| it == *end))
                && !path
                    .iter()
                    .any(|name| name == "plugins" || name == "extensions" || name == "skills");
            self.add_file(layer, entry.path(), path.iter().chain(rest).collect(), has_settings)?;
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        layer: Layer,
        real: &Path,
        path: PathBuf,
        has_settings: bool,
    ) -> Result<()> {
        if self.found.contains(&(layer, path.clone())) {
            return Ok(());
        }
        self.bytes += real.metadata()?.len();
        ensure!(self.bytes <= MAX_BYTES, "with {}, the set-up is over 512 MiB", real.display());
        let content = fs::read(real).with_context(|| format!("cannot read {}", real.display()))?;
        self.add(layer, Some(real), path, content, has_settings)
    }

    fn add(
        &mut self,
        layer: Layer,
        real: Option<&Path>,
        path: PathBuf,
        content: Vec<u8>,
        has_settings: bool,
    ) -> Result<()> {
        ensure!(self.found.len() < MAX_FILES, "the set-up has over {MAX_FILES} files");
        self.found.insert((layer, path.clone()));
        let value = str::from_utf8(&content).ok().and_then(|text| parsed(text, &path).ok());
        let is_a_program = content.starts_with(b"#!") || content.starts_with(b"\x7fELF");
        let (real, value) = (real.map(Path::to_owned), value.unwrap_or_default());
        self.set_up.files.push(SetUpFile {
            layer,
            path,
            real,
            content,
            is_a_program,
            has_settings,
            value,
        });
        Ok(())
    }

    /// A hook's script may lie anywhere in the home or the project, and so may a file that a flag names.
    fn add_what_the_settings_name(&mut self) -> Result<()> {
        let flags = self.set_up.flags.clone();
        for flag in flags.iter().flat_map(|flag| flag.rsplit('=').next()) {
            let file = std::path::absolute(flag.trim_start_matches('@')).unwrap_or_default();
            if file.is_file() {
                let path = Path::new(".canary-flags").join(self.found.len().to_string());
                let path = path.join(file.file_name().unwrap_or_default());
                self.add_file(Layer::User, &file, path.clone(), true)?;
                self.set_up
                    .moved
                    .insert(0, (flag.trim_start_matches('@').into(), Layer::User, path));
            }
        }

        let text = self.set_up.text().replace("\\\"", "");
        let words = pattern(r"(~|\$\{?\w+\}?|\.)?(/?[\w.@+-]+)(/[\w.@+-]+)*");
        for word in BTreeSet::from_iter(words.find_iter(&text).map(|word| word.as_str())) {
            let relative = word
                .split_once('/')
                .filter(|_| word.starts_with(['~', '$']))
                .map_or(word, |it| it.1);
            let bases = self
                .set_up
                .moved
                .clone()
                .into_iter()
                .filter(|(_, _, to)| to.as_os_str().is_empty());
            let found = bases
                .map(|(base, layer, _)| (base.join(relative), base, layer))
                .find(|(file, ..)| is_a_script(file));
            if let Some((file, base, layer)) = found.filter(|_| word.contains('/')) {
                self.add_script(&file, &base, layer)?;
            }
        }
        Ok(())
    }

    fn add_script(&mut self, script: &Path, base: &Path, layer: Layer) -> Result<()> {
        let (base, layer, script) = match script.strip_prefix(base) {
            Ok(_) if self.set_up.has_copied(script) => return Ok(()),
            Ok(_) => (base.to_owned(), layer, script.to_owned()),
            // One elsewhere is put in the home, and the settings then name it there.
            Err(_) => {
                let moved = self
                    .set_up
                    .moved
                    .iter()
                    .find(|(dir, _, to)| to.as_os_str().is_empty() && script.starts_with(dir));
                match moved.cloned() {
                    Some((dir, layer, _)) => return self.add_script(script, &dir, layer),
                    None if ["/usr", "/bin", "/opt"].iter().any(|dir| script.starts_with(dir)) => {
                        return Ok(());
                    }
                    None => {
                        let path = Path::new(".canary-scripts").join(script.strip_prefix("/")?);
                        self.set_up.moved.insert(0, (script.to_owned(), Layer::User, path.clone()));
                        return self.add_with_its_neighbours(Layer::User, script, &path);
                    }
                }
            }
        };
        self.add_with_its_neighbours(layer, &script, script.strip_prefix(base)?)
    }

    /// A script often reads its rules from a file beside it.
    fn add_with_its_neighbours(&mut self, layer: Layer, script: &Path, path: &Path) -> Result<()> {
        let is_in_a_folder = path.components().count() > 1;
        let beside =
            script.parent().filter(|_| is_in_a_folder).and_then(|dir| fs::read_dir(dir).ok());
        let beside =
            Vec::from_iter(beside.into_iter().flatten().flatten().map(|entry| entry.path()));
        let beside =
            beside.iter().filter(|file| beside.len() <= MAX_BESIDE_A_SCRIPT && is_a_script(file));
        for file in beside.map(PathBuf::as_path).chain([script]) {
            self.add_file(
                layer,
                file,
                path.with_file_name(file.file_name().unwrap_or_default()),
                false,
            )?;
        }
        Ok(())
    }
}

/// A start-up file of the user's, such as `~/.bashrc`, has neither such an ending nor a `#!`.
fn is_a_script(file: &Path) -> bool {
    use std::io::Read;

    let has_such_a_name =
        file.extension().is_some_and(|it| OF_A_SCRIPT.iter().any(|end| it == *end));
    let mut start = [0; 2];
    let says_so = || {
        fs::File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok() && start == *b"#!"
    };
    file.is_file() && (has_such_a_name || { says_so }())
}
