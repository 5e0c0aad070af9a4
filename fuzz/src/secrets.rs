//! Which secrets a run is given, and that those it is given do not come out.

use arbitrary::Arbitrary;
use base64::prelude::*;
use fleet_node::{job::VariableNames, launch::env::OwnerEnv, report::Redactor};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::input;

#[derive(Arbitrary)]
struct Variable<'a> {
    stem: u8,
    is_lower_case: bool,
    is_passed: bool,
    is_granted: bool,
    ending: &'a str,
}

impl Variable<'_> {
    fn name(&self) -> String {
        let stems = ["", "FLEET_", "EVER_WORKS_", "AWS_", "LC_", "LC_TOKEN", "HOME", "MY_", "LANG"];
        let name = format!("{}{}", stems[usize::from(self.stem) % stems.len()], self.ending);
        if self.is_lower_case { name.to_ascii_lowercase() } else { name }
    }
}

/// The node's own variables and the owner's home never reach a child, and a secret only by name.
pub fn env_rules(data: &[u8]) -> Option<()> {
    let variables: Vec<Variable> = input(data)?;
    let named = |wanted: fn(&Variable) -> bool| -> VariableNames {
        let names = variables.iter().filter(|it| wanted(it)).map(Variable::name);
        serde_json::from_value(names.collect()).expect("a list of names")
    };
    let (passed, granted) = (named(|it| it.is_passed), named(|it| it.is_granted));
    let owner: OwnerEnv = variables.iter().map(|it| (it.name(), "/owner".to_owned())).collect();
    let child =
        owner.for_child(owner.requested(&passed, &granted), "/run".as_ref(), "/tmp".as_ref());

    for (name, _) in child.0.iter().filter(|(_, value)| *value == "/owner") {
        let name = name.to_ascii_uppercase();
        assert!(!name.starts_with("FLEET_") && !name.starts_with("EVER_WORKS_") && name != "HOME");
        assert!(!name.starts_with("AWS_") || granted.contains(&name));
        let is_private = name.contains("TOKEN") || name.starts_with("MY_");
        assert!(!is_private || granted.contains(&name) || passed.contains(&name));
    }
    (!variables.is_empty()).then_some(())
}

/// A generated key is a credential however it is assigned, and whatever lines are around it.
pub fn env_file(data: &[u8]) -> Option<()> {
    let (style, random, around): (u8, [u8; 12], &str) = input(data)?;
    let key =
        String::from_iter(random.map(|it| format!("{}{}", char::from(b'f' + it % 20), it % 10)));
    let styles = [
        "A=KEY",
        "export A=\"KEY\" # live",
        "  a = 'KEY'\r",
        "# A=KEY",
        "A=pg://app:KEY@db/x",
        "A=\"-----BEGIN\nKEY\n-----END\"",
        "A={\"a\":\"KEY\"}",
    ];
    let line = styles[usize::from(style) % styles.len()].replace("KEY", &key);
    let (before, after) = around.split_at(around.floor_char_boundary(around.len() / 2));
    let redactor = Redactor::default();
    redactor.learn_env_file(&format!("{before}\n{line}\n{after}"));

    assert!(!redactor.clean(&key).as_str().contains(&key));
    let mut scanner = redactor.scanner();
    scanner.feed(key.as_bytes());
    assert!(!scanner.finish().is_empty());
    Some(())
}

#[derive(Arbitrary)]
enum Spelling {
    Plain,
    Base64 { alignment: u8 },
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
            Self::Utf16 => secret.chars().flat_map(|c| [c, '\0']).collect(),
        }
    }
}

/// No secret survives, in any spelling, among any noise, however the stream is cut.
pub fn redactor(data: &[u8]) -> Option<()> {
    let (spelling, chunks, secret, noise): (Spelling, [u8; 4], &str, &[u8]) = input(data)?;
    if secret.bytes().filter(u8::is_ascii_graphic).count() < 8 {
        return None;
    }
    let redactor = Redactor::default();
    redactor.learn(secret);
    let (spelled, (before, after)) = (spelling.of(secret), noise.split_at(noise.len() / 2));
    let text = [before, spelled.as_bytes(), after].concat();

    let (mut scanner, mut rest) = (redactor.scanner(), &text[..]);
    for size in chunks.map(usize::from).iter().cycle() {
        let Some(chunk @ [_, ..]) = rest.split_off(..rest.len().min(size % 40 + 1)) else { break };
        scanner.feed(chunk);
    }
    assert_eq!(scanner.finish().len(), 1);
    for piece in redactor.clean(&text).as_str().split("[redacted]") {
        assert!(!piece.contains(secret) && !piece.contains(&spelled), "{piece:?}");
    }
    Some(())
}
