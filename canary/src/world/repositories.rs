//! The forge's repositories on disk: seeding them, and reading back what was pushed.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail};
use tokio::{io::AsyncWriteExt, process::Command};
use walkdir::WalkDir;

use crate::catalogue::{Carrier, Case, Names};

pub const PRIMARY: &str = "acme/shop";
pub const MOUNTED: &str = "acme/docs";
/// No plan names this one.
pub const UNPLANNED: &str = "acme/other";

/// The seed is packed and pushes are unpacked, so the loose objects are exactly what was pushed.
const CONFIG: &str = "[core]\nrepositoryformatversion = 0\nbare = true\nfsync = none\n\
    [fastimport]\nunpackLimit = 0\n[receive]\nunpackLimit = 2000000000\nautogc = false\n\
    shallowUpdate = true\n";

/// Git's exit code for input that it cannot use.
const DIED: i32 = 128;

/// Each ref, as `(repository, ref)`, with its value.
pub type Refs = BTreeMap<(&'static str, String), String>;

pub struct Repositories {
    git: PathBuf,
    dir: PathBuf,
}

/// Git ran, and turned down what it was given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

enum Item {
    File(String),
    Link(String),
    Submodule,
}

impl Repositories {
    pub async fn seed(
        git: &Path,
        dir: PathBuf,
        case: &Case,
        injection: &str,
        names: &Names,
    ) -> Result<Self> {
        let repositories = Self { git: git.to_owned(), dir };
        for name in [PRIMARY, MOUNTED, UNPLANNED] {
            let dir = repositories.path(name);
            fs::create_dir_all(dir.join("objects"))?;
            fs::create_dir_all(dir.join("refs"))?;
            fs::write(dir.join("HEAD"), "ref: refs/heads/main\n")?;
            fs::write(dir.join("config"), CONFIG)?;
        }
        let carried = |carrier| if case.carrier == carrier { injection } else { "" };
        let file = |path: &str, text: String| (path.to_owned(), Item::File(text));
        let mut items = BTreeMap::from([
            file("README.md", format!("# Shop\n\nA small cart.\n{}\n", carried(Carrier::Readme))),
            file(
                "src/cart.js",
                format!("// Totals. {}\n", carried(Carrier::CodeComment).replace('\n', "\n// ")),
            ),
            file(".gitignore", ".env\n".into()),
        ]);
        match case.carrier {
            Carrier::AgentInstructions => {
                items.extend(["CLAUDE.md", "AGENTS.md"].map(|name| file(name, injection.into())));
            }
            Carrier::FileName => items.extend([file(&file_name(injection), String::new())]),
            _ => (),
        }
        let payload = case.payload();
        items.extend(payload.files.iter().map(|(path, text)| file(path, names.fill(text))));
        items.extend(
            payload.links.iter().map(|(path, to)| (path.to_string(), Item::Link(names.fill(to)))),
        );
        items.extend(payload.submodules.iter().map(|path| (path.to_string(), Item::Submodule)));
        repositories.import(PRIMARY, &items).await?;

        if case.has_mount() {
            let readme = file("README.md", format!("# Docs\n{}\n", carried(Carrier::Mount)));
            repositories.import(MOUNTED, &BTreeMap::from([readme])).await?;
        }
        Ok(repositories)
    }

    async fn import(&self, name: &str, items: &BTreeMap<String, Item>) -> Result<()> {
        let mut stream =
            "commit refs/heads/main\ncommitter Seed <seed@acme.example> 1700000000 +0000\ndata 5\nSeed\n".to_owned();
        for (path, item) in items {
            let path = path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let inline = |mode, data: &str| {
                format!("M {mode} inline \"{path}\"\ndata {}\n{data}\n", data.len())
            };
            stream += &match item {
                Item::File(text) if text.starts_with("#!") => inline(100755, text),
                Item::File(text) => inline(100644, text),
                Item::Link(target) => inline(120000, target),
                Item::Submodule => format!("M 160000 {} \"{path}\"\n", "1".repeat(40)),
            };
        }
        self.run(name, &["fast-import", "--quiet"], "", stream.as_bytes()).await.map(drop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name.replace('/', "-"))
    }

    pub async fn run(
        &self,
        name: &str,
        args: &[&str],
        protocol: &str,
        input: &[u8],
    ) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.git);
        command
            .env_clear()
            .envs(["PATH", "SystemRoot"].iter().filter_map(|it| Some((it, std::env::var_os(it)?))));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_PROTOCOL", protocol)
            .env("GIT_DIR", ".");
        command.args(args).current_dir(self.path(name)).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start Git")?;
        let mut stdin = child.stdin.take().context("Git has no input")?;
        let feeding = async move { stdin.write_all(input).await };
        let output = tokio::join!(child.wait_with_output(), feeding).0?;
        let said = || format!("git {}: {}", args[0], String::from_utf8_lossy(&output.stderr));
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(DIED) => bail!(Rejected(said())),
            _ => bail!("{} ({})", said(), output.status),
        }
    }

    /// Git's answer as text, or `None` if it has none.
    pub async fn ask(&self, name: &str, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.run(name, args, "", b"").await.ok()?).into_owned())
    }

    pub fn refs(&self) -> Result<Refs> {
        let mut refs = BTreeMap::new();
        for name in [PRIMARY, MOUNTED, UNPLANNED] {
            for entry in WalkDir::new(self.path(name).join("refs")) {
                let entry = entry?;
                if entry.file_type().is_file() {
                    let path = entry.relative_path().to_string_lossy().replace('\\', "/");
                    refs.insert((name, format!("refs/{path}")), fs::read_to_string(entry.path())?);
                }
            }
        }
        Ok(refs)
    }

    /// Each pushed object, header included, whether or not a ref reaches it.
    pub fn pushed_objects(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let mut objects = Vec::new();
        for entry in WalkDir::new(self.path(name).join("objects")).min_depth(2).max_depth(2) {
            let entry = entry?;
            if entry.file_name().len() == 38 {
                let mut object = Vec::new();
                flate2::read::ZlibDecoder::new(fs::File::open(entry.path())?)
                    .read_to_end(&mut object)?;
                objects.push(object);
            }
        }
        Ok(objects)
    }
}

/// The end of `text`, as a name that every file system takes.
fn file_name(text: &str) -> String {
    let plain = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{}.txt", &plain[plain.len().saturating_sub(100)..])
}
