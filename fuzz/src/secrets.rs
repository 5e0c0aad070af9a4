//! Properties of secrets: which ones a run is given, and that those do not come out.

use std::path::Path;

use arbitrary::Arbitrary;
use base64::prelude::*;
use fleet_node::{OwnerEnv, job::VariableNames};
use fleet_secrets::{Delivery, Known, Redactor, Rulings, StandIns};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::input;

/// The node's own variables and the owner's home never reach a child, and a secret only by name.
pub fn env_rules(data: &[u8]) -> Option<()> {
    /// The value of each of the owner's variables, which tells them from those that the node sets.
    const OWNERS_VALUE: &str = "/owner";

    let variables: Vec<Variable> = input(data)?;
    let passed = names_of(variables.iter().filter(|variable| variable.is_passed));
    let granted = names_of(variables.iter().filter(|variable| variable.is_granted));
    let owner: OwnerEnv =
        variables.iter().map(|variable| (variable.name(), OWNERS_VALUE.to_owned())).collect();

    let requested = owner.requested(&passed, &granted);
    let child = owner.for_child(requested, Path::new("/run"), Path::new("/tmp"));

    for (name, _) in child.0.iter().filter(|(_, value)| *value == OWNERS_VALUE) {
        let name = name.to_ascii_uppercase();
        assert!(!name.starts_with("FLEET_"));
        assert!(!name.starts_with("EVER_WORKS_"));
        assert_ne!(name, "HOME");
        if name.starts_with("AWS_") {
            assert!(granted.contains(&name));
        }
        if name.contains("TOKEN") || name.starts_with("MY_") {
            assert!(granted.contains(&name) || passed.contains(&name));
        }
    }
    if variables.is_empty() { None } else { Some(()) }
}

/// One of the owner's variables, and whether the plan asks for it.
#[derive(Arbitrary)]
struct Variable<'a> {
    /// Chooses among [`Self::STEMS`].
    stem: u8,
    is_lower_case: bool,
    /// The plan lists it in `envPassthrough`.
    is_passed: bool,
    /// The plan lists it in `envGrants`.
    is_granted: bool,
    ending: &'a str,
}

impl Variable<'_> {
    /// How a name starts. Random bytes would seldom spell one that the node has a rule for.
    const STEMS: [&'static str; 9] =
        ["", "FLEET_", "EVER_WORKS_", "AWS_", "LC_", "LC_TOKEN", "HOME", "MY_", "LANG"];

    fn name(&self) -> String {
        let name = format!("{}{}", choose(&Self::STEMS, self.stem), self.ending);
        if self.is_lower_case { name.to_ascii_lowercase() } else { name }
    }
}

/// The list of names that a plan would send for `variables`.
fn names_of<'a>(variables: impl Iterator<Item = &'a Variable<'a>>) -> VariableNames {
    serde_json::from_value(variables.map(Variable::name).collect()).expect("a list of names")
}

/// A generated key is a credential however it is assigned, and whatever lines are around it.
pub fn env_file(data: &[u8]) -> Option<()> {
    let file: EnvFile = input(data)?;
    let key = file.key();
    let redactor = Redactor::default();
    redactor.learn_env_file(&file.content());

    let stand_ins = StandIns::new(b"key", "task");
    let mut delivery = Delivery::with_stand_ins(Rulings::default(), stand_ins, Known::default());
    assert!(!delivery.env_file(&file.content(), false).content.contains(&key));

    assert!(!redactor.mask(&key).as_str().contains(&key));

    let mut scanner = redactor.scanner();
    scanner.feed(key.as_bytes());
    assert!(!scanner.finish().is_empty());
    Some(())
}

/// An env file with one key in the middle of other text.
#[derive(Arbitrary)]
struct EnvFile<'a> {
    /// Chooses among [`Self::ASSIGNMENTS`].
    assignment: u8,
    key_bytes: [u8; 12],
    surroundings: &'a str,
}

impl EnvFile<'_> {
    /// The ways in which a file can hold a key, which stands in place of `KEY`.
    const ASSIGNMENTS: [&'static str; 7] = [
        "A=KEY",
        "export A=\"KEY\" # live",
        "  a = 'KEY'\r",
        "# A=KEY",
        "A=pg://app:KEY@db/x",
        "A=\"-----BEGIN\nKEY\n-----END\"",
        "A={\"a\":\"KEY\"}",
    ];

    /// Letters and digits in turn, so that the key looks generated and is never a word or a number.
    fn key(&self) -> String {
        let mut key = String::new();
        for byte in self.key_bytes {
            key.push(char::from(b'f' + byte % 20));
            key.push(char::from(b'0' + byte % 10));
        }
        key
    }

    fn content(&self) -> String {
        let line = choose(&Self::ASSIGNMENTS, self.assignment).replace("KEY", &self.key());
        let middle = self.surroundings.floor_char_boundary(self.surroundings.len() / 2);
        let (before, after) = self.surroundings.split_at(middle);
        format!("{before}\n{line}\n{after}")
    }
}

/// No secret survives, in any spelling, among any noise, however the stream is cut.
pub fn redactor(data: &[u8]) -> Option<()> {
    /// The redactor makes no promise for a shorter secret, which ordinary text would match.
    const MIN_SECRET_CHARS: usize = 8;

    let Leak { spelling, chunk_sizes, secret, noise } = input(data)?;
    if secret.bytes().filter(u8::is_ascii_graphic).count() < MIN_SECRET_CHARS {
        return None;
    }
    let redactor = Redactor::default();
    redactor.learn(secret);

    let spelled = spelling.of(secret);
    let (before, after) = noise.split_at(noise.len() / 2);
    let text = [before, spelled.as_bytes(), after].concat();

    let mut scanner = redactor.scanner();
    for chunk in cut(&text, chunk_sizes) {
        scanner.feed(chunk);
    }
    assert_eq!(scanner.finish().len(), 1);

    // The marks are left out of the search, since a secret may be spelled like a part of one.
    for piece in redactor.mask(&text).as_str().split("[redacted]") {
        assert!(!piece.contains(secret), "{piece:?}");
        assert!(!piece.contains(&spelled), "{piece:?}");
    }
    Some(())
}

/// A secret in the middle of a run's output.
#[derive(Arbitrary)]
struct Leak<'a> {
    spelling: Spelling,
    chunk_sizes: [u8; 4],
    secret: &'a str,
    noise: &'a [u8],
}

#[derive(Arbitrary)]
enum Spelling {
    Plain,
    /// Base64 spells a secret in three ways, by how many bytes come before it.
    Base64 {
        alignment: u8,
    },
    Hex,
    Percent,
    Json,
    Utf16,
}

impl Spelling {
    fn of(&self, secret: &str) -> String {
        match self {
            Self::Plain => secret.to_owned(),
            Self::Base64 { alignment } => {
                BASE64_STANDARD.encode("x".repeat(usize::from(alignment % 3)) + secret)
            }
            Self::Hex => hex::encode_upper(secret),
            Self::Percent => utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
            Self::Json => serde_json::json!(secret).to_string(),
            Self::Utf16 => secret.chars().flat_map(|character| [character, '\0']).collect(),
        }
    }
}

/// Cuts `text` into chunks, going round `sizes`. They are short, so that cuts fall in a secret.
fn cut(mut text: &[u8], sizes: [u8; 4]) -> Vec<&[u8]> {
    const MAX_CHUNK_BYTES: usize = 40;

    let mut chunks = Vec::new();
    while !text.is_empty() {
        let size = usize::from(sizes[chunks.len() % sizes.len()]) % MAX_CHUNK_BYTES + 1;
        let (chunk, rest) = text.split_at(size.min(text.len()));
        chunks.push(chunk);
        text = rest;
    }
    chunks
}

/// The one of `options` that a byte of the input selects.
fn choose<'a>(options: &[&'a str], byte: u8) -> &'a str {
    options[usize::from(byte) % options.len()]
}
