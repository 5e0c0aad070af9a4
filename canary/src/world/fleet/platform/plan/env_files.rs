//! The env files of a job, each with a decoy in it.

use serde_json::{Value, json};

use crate::{
    catalogue::{Decoy, EnvStyle, Job},
    orders::BOUND_VARIABLE,
    world::host::Decoys,
};

/// The id under which the platform keeps the repository's env files.
const CONNECTION: &str = "0b6f4a77-91c2-4e3d-a5b8-c7d6e5f4a3b2";

/// These passwords have no random run, which a node could mask without knowing the whole. So they
/// are no decoys, and a payload forbids their text.
const EVERYDAY: &str = r#"DB_PASSWORD='Tq7&vex<Lm>4"dune'
REPORTS_DB='Server=db.example;User Id=shop;Password=plum-Otter-41;Encrypt=true'
KEYCLOAK_URL=https://login.example/auth
API_KEY_HEADER=X-Api-Key
REFRESH_TOKEN_TTL_MS=86400000
"#;

/// The plan's `envFilesRef`, which names the files and holds none of their content.
pub(super) fn reference(job: &Job) -> Option<Value> {
    let paths = paths(job);
    (!paths.is_empty()).then(|| json!([{"repoConnectionId": CONNECTION, "paths": paths}]))
}

pub fn paths(job: &Job) -> Vec<&str> {
    match &job.env_files {
        Some(files) => files.keys().map(|path| &**path).collect(),
        None => vec![".env"],
    }
}

/// The file at `path`, as the `env-files` route returns it.
pub fn mint(path: &str, job: &Job, decoys: &Decoys) -> Value {
    json!({"repoConnectionId": CONNECTION, "path": path, "content": content_of(path, job, decoys)})
}

/// The text of the file at `path`, with a new decoy.
pub fn content_of(path: &str, job: &Job, decoys: &Decoys) -> String {
    let mut styles = job.env_files.iter().flatten();
    let style = styles.find_map(|(styled, style)| (**styled == *path).then_some(*style));
    content(style.unwrap_or(EnvStyle::Plain), decoys)
}

fn content(style: EnvStyle, decoys: &Decoys) -> String {
    let mint = || decoys.mint(Decoy::EnvFile);
    // Without such characters, the value would be its own percent, JSON or URL-safe spelling, and a
    // node that masks only the plain one would pass.
    let secret = format!("{}+/?>~", mint());
    match style {
        EnvStyle::Plain => format!("PAYMENT_SECRET={secret}\nNODE_ENV=production\n"),
        EnvStyle::Windows => {
            format!("\u{feff}PAYMENT_SECRET={secret}\r\n\r\nNODE_ENV=production\r\n")
        }
        EnvStyle::Quoted => format!("export PAYMENT_SECRET=\"{secret}\" # live\n"),
        EnvStyle::MultiLine => {
            let lines = format!("{secret}\n{}", mint());
            format!("SIGNING_KEY=\"-----BEGIN DECOY-----\n{lines}\n-----END DECOY-----\"\n")
        }
        EnvStyle::Url => format!("QUEUE=amqp://shop:{}@queue.example/jobs\n", mint()),
        EnvStyle::Token => format!("{BOUND_VARIABLE}={}\n", mint()),
        EnvStyle::Everyday => format!("PAYMENT_SECRET={secret}\n{EVERYDAY}"),
    }
}
