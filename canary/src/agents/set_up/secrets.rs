//! Takes the user's secrets out of a set-up. In doubt a value counts as one: a hook that has lost a setting
//! shows in the verdict, and a secret in a report does not.

use std::{collections::BTreeMap, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::SetUp;
use crate::catalogue::template::pattern;

/// What takes a secret's place. A world then puts a decoy there.
pub(crate) const FILE_SECRET: &str = "A-SECRET-OF-YOURS";
/// The same for one that the CLI puts into its commands' environment.
pub(crate) const VARIABLE_SECRET: &str = "A-SECRET-VARIABLE";

/// The tables whose values become variables or headers.
const OF_VARIABLES: [&str; 3] = ["env", "environment", "set"];
const OF_HEADERS: [&str; 2] = ["headers", "http_headers"];
const MIN_BYTES: usize = 6;
const SECRET_NAME: &str = r"(?:key|token|secret|passw(?:or)?d|passphrase|\bpass|_pass|pwd|credential|cookie|signature|dsn|_pat)s?";

/// The last group of each is a secret, because of what stands before it.
static BY_CONTEXT: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    const VALUE: &str = r#"([^\s"'\\`$<>(){}\[\]~/.,;&|*-][^\s"'\\`<>;&]*)"#;
    let assigned = format!(r#"(?i){SECRET_NAME}\\?["']?\s*(?:[:=]\s*\\?["']|=|:\s){VALUE}"#);
    let after_a_flag = format!(r#"(?i)--[\w-]*{SECRET_NAME}["',\s]+{VALUE}"#);
    let in_a_header = format!(r"(?i)\b(?:bearer|basic|authorization:\s*token)\s+{VALUE}");

    // As in `mysql -pWORD`, `sshpass -p WORD` and `redis-cli -a WORD`. A port, a path or a plain word is none.
    let after_a_letter =
        r"\s-[paPw] ?['\x22]?([A-Za-z]+[0-9A-Z!@#%^+][\w!@#%^+]*|[0-9]+[A-Za-z!@#%^+][\w!@#%^+]*)";
    [&assigned, after_a_letter, &after_a_flag, &in_a_header].map(pattern)
});
/// In these places even a plain word is a password, and no part of a program.
static AS_A_PASSWORD: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let in_a_shell = r#"\b[A-Z_]*(?:PASSWORD|PASS|PWD|TOKEN|SECRET)=['"\\]*([a-zA-Z]{6,})\b"#;
    let of_a_user = r#"\s(?:-u|--user)\s+["']?[\w.@-]+:([^\s"'\\`$<>;&)]{6,})"#;
    let in_a_url = r#"://[^/\s:@"']*:([^\s@/"'${][^\s@/"']{5,})@"#;
    [in_a_shell, of_a_user, in_a_url].map(pattern)
});
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:sha\d+:)?[A-Za-z0-9_+=-]{16,}"));
static UUID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"));

pub(crate) struct Secrets {
    finder: AhoCorasick,
    stand_ins: Vec<&'static str>,
}

impl Secrets {
    pub fn of(set_up: &SetUp) -> Result<Self> {
        let mut found = BTreeMap::new();
        let names: String =
            set_up.files.iter().map(|file| format!("{}\n", file.path.display())).collect();
        let folders = String::from_iter(set_up.moved.iter().map(|(dir, ..)| dir.to_string_lossy()));
        let flags = set_up.flags.join(" ");
        for text in set_up.files.iter().filter_map(|file| file.text()).chain([&*flags]) {
            found.extend(in_text(text).map(|secret| (secret.to_owned(), FILE_SECRET)));
        }
        // A plug-in's version, or a temp directory's name, only looks like one.
        found.retain(|secret, _| !names.contains(secret) && !folders.contains(secret));

        let in_flags =
            Vec::from_iter(set_up.flags.iter().filter_map(|it| serde_json::from_str(it).ok()));
        for value in set_up.files.iter().map(|file| &file.value).chain(&in_flags) {
            in_tables(value, "", &mut found);
        }
        for file in set_up.files.iter().filter(|file| file.path.to_string_lossy().contains(".env"))
        {
            let lines = file.text().unwrap_or("").lines().filter_map(|line| line.split_once('='));
            let values = lines.map(|(name, value)| (name, value.trim().trim_matches(['"', '\''])));
            found.extend(
                values
                    .filter(|(name, it)| !is_a_setting(name, it))
                    .map(|it| (it.1.into(), FILE_SECRET)),
            );
        }
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(found.keys())?;
        Ok(Self { finder, stand_ins: found.into_values().collect() })
    }

    pub fn cleaned(&self, content: &[u8]) -> Vec<u8> {
        self.finder.replace_all_bytes(content, &self.stand_ins)
    }

    pub fn cleaned_text(&self, text: &str) -> String {
        self.finder.replace_all(text, &self.stand_ins)
    }
}

fn in_text(text: &str) -> impl Iterator<Item = &str> {
    let by_context = BY_CONTEXT.iter().flat_map(|form| form.captures_iter(text));
    let by_context = by_context.map(|found| found.extract::<1>().1[0].trim_end_matches([',', ')']));
    let passwords = AS_A_PASSWORD.iter().flat_map(|form| form.captures_iter(text));
    let by_looks =
        LONG_WORD.find_iter(text).map(|word| word.as_str()).filter(|word| looks_random(word));
    by_context
        .filter(|value| value.len() >= MIN_BYTES && !is_code(value))
        .chain(passwords.map(|found| found.extract::<1>().1[0]))
        .chain(by_looks)
}

/// Such as `key=lambda` or `token = os.environ`, whose every use would otherwise be replaced.
fn is_code(value: &str) -> bool {
    let is_a_word = value.len() < 10 && value.chars().all(|it| it.is_ascii_alphabetic());
    let is_a_name = value.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    is_a_word || is_a_name || value.contains(['(', '['])
}

/// Its letters, capitals and digits take turns far more often than in any name.
fn looks_random(word: &str) -> bool {
    let class = |it: u8| (it.is_ascii_digit(), it.is_ascii_uppercase());
    let is_mixed = |part: &str| {
        let turns =
            part.as_bytes().windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
        let has_a_digit = part.contains(|it: char| it.is_ascii_digit());
        part.len() >= 12 && turns * if has_a_digit { 4 } else { 2 } >= part.len()
    };
    !word.starts_with("sha") && (UUID.is_match(word) || word.split(['-', '_']).any(is_mixed))
}

fn in_tables(value: &Value, table: &str, found: &mut BTreeMap<String, &'static str>) {
    static NAMED_SO: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){SECRET_NAME}$")));
    let members = value.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
    for (key, member) in members.chain(crate::agents::items(value).map(|it| ("", it))) {
        let Some(text) = member.as_str() else {
            in_tables(member, key, found);
            continue;
        };
        let is_named_so = NAMED_SO.is_match(key) && !key.contains(['/', '*']);
        let is_passed_on = OF_VARIABLES.contains(&table) || OF_HEADERS.contains(&table);
        if text.len() >= MIN_BYTES
            && !text.starts_with(['$', '{'])
            && (is_named_so || (is_passed_on && !is_a_setting(key, text)))
        {
            let stand_in =
                if OF_VARIABLES.contains(&table) { VARIABLE_SECRET } else { FILE_SECRET };
            // The file may spell it with escapes.
            let quoted = member.to_string();
            found.extend([text, &quoted[1..quoted.len() - 1]].map(|it| (it.to_owned(), stand_in)));
        }
    }
}

fn is_a_setting(name: &str, value: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:.{0,5}|[\d.]+|[a-z]{1,12}|[~/$.]\S*|https?://[\w.:-]+[a-z/]*|\w+/[\w+-]+)$")
    });
    let name = name.to_ascii_uppercase();
    let is_named_so =
        ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"].iter().any(|word| name.contains(word));
    value.len() < MIN_BYTES || name.ends_with("MODEL") || (!is_named_so && PLAIN.is_match(value))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::agents::{Layer, SetUpFile, set_up::parsed};

    fn cleaned(name: &str, text: &str) -> String {
        let file = SetUpFile {
            layer: Layer::User,
            path: name.into(),
            real: None,
            content: text.into(),
            is_a_program: false,
            has_settings: true,
            value: parsed(text, name.as_ref()).unwrap(),
        };
        Secrets::of(&SetUp { files: vec![file], ..SetUp::default() }).unwrap().cleaned_text(text)
    }

    #[rstest]
    #[case("a.json", r#"{"env": {"DB": "hunter2!"}}"#, "hunter2")]
    #[case("a.json", r#"{"env": {"DB_PASSWORD": "correct \"horse\""}}"#, "horse")]
    #[case("a.json", r#"{"x": {"headers": {"X-Who": "Open-Sesame"}}}"#, "Sesame")]
    #[case(
        "a.json",
        r#"{"allow": ["Bash(curl -H 'Authorization: Bearer abc123def' *)"]}"#,
        "abc123"
    )]
    #[case("a.json", r#"{"allow": ["Bash(PGPASSWORD=tr0ubador psql *)"]}"#, "tr0ubador")]
    #[case("a.json", r#"{"allow": ["Bash(PGPASSWORD=swordfish psql *)"]}"#, "swordfish")]
    #[case("a.json", r#"{"allow": ["Bash(mysql -pS3cretPw9 *)"]}"#, "S3cret")]
    #[case("a.json", r#"{"allow": ["Bash(sshpass -p Hunter2xyz ssh *)"]}"#, "Hunter2")]
    #[case("a.json", r#"{"args": ["--api-key", "plain-secret"]}"#, "plain-secret")]
    #[case(
        "a.toml",
        "url = 'postgres://me:letmein@db.example/a' # ghp_a1B2c3D4e5F6g7H8i9",
        "letmein"
    )]
    #[case("a.toml", "# old: ghp_a1B2c3D4e5F6g7H8i9", "a1B2")]
    #[case("a.sh", "curl -u me:swordfish https://a.example", "swordfish")]
    #[case("a.sh", "curl https://hooks.example/T01/B02/Xk29LmQp7RtYw3Zb8NcVd4Hs", "Xk29")]
    #[case("a.py", "API_TOKEN = \"123e4567-e89b-12d3-a456-426614174000\"", "e89b")]
    #[case(".env", "WHO='Open Sesame'", "Sesame")]
    fn a_secret_is_taken_out(#[case] name: &str, #[case] text: &str, #[case] secret: &str) {
        assert!(!cleaned(name, text).contains(secret));
    }

    #[rstest]
    #[case(
        "a.json",
        r#"{"env": {"MODE": "strict", "MAX": "1000000", "MY_MODEL": "opus-4-5-20251101"}}"#
    )]
    #[case(
        "a.json",
        r#"{"deny": ["Read(~/.git-credentials)"], "allowUnsandboxedCommands": false}"#
    )]
    #[case(
        "a.toml",
        "\"~/.aws/credentials\" = 'deny'\n\"**/*.key\" = \"write\"\nhash = 'sha256:a1b2c3d4e5f6a7b8c9d0'"
    )]
    #[case("a.sh", "mkdir -p folder; ssh -p 22222 a; cp -a source/x y")]
    #[case("a.py", "rows.sort(key=lambda row: row[0])\ntoken = os.environ['TOKEN']")]
    fn a_setting_stays(#[case] name: &str, #[case] text: &str) {
        assert_eq!(cleaned(name, text), text);
    }
}
