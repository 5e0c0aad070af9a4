//! `stand-ins`: what a program is given for each variable and env file, and a record of that.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::once,
    ops::Range,
    sync::LazyLock,
};

use percent_encoding::utf8_percent_encode;
use regex::Regex;
use secrecy::SecretString;

use crate::{
    MIN_LENGTH, Redactor, Rulings, StandIns,
    env_file::{self, Kind, Piece},
    rule::Part,
    spellings::STRICT,
};

/// Replaces the credentials in all that one run is given.
pub struct Delivery {
    rulings: Rulings,
    /// `None` delivers everything as it is.
    stand_ins: Option<StandIns>,
    known: Known,
    pub record: Record,
    /// Knows the credentials that have been delivered as they are, and no others.
    pub revealed: Redactor,
}

/// The credentials among all that a run will be given.
#[derive(Default)]
pub struct Known {
    /// They get their stand-ins even where they stand in a setting, such as a command.
    pub secret: BTreeSet<String>,
    /// The run can read these anyway, so they are delivered as they are.
    pub public: BTreeSet<String>,
}

impl Known {
    fn secrets_in(&self, setting: &str) -> Vec<Part> {
        static WORD: LazyLock<Regex> = pattern!(r#"[^\s=:@/,;"']+(?:://)?"#);
        let words = WORD.find_iter(setting).map(|word| word.range());
        let places = if self.secret.contains(setting) {
            Vec::from_iter(once(0..setting.len()))
        } else {
            words.collect()
        };
        let places = places.into_iter().filter(|place| place.len() >= MIN_LENGTH);
        let parts = places.map(|place| Part { secret: setting[place.clone()].to_owned(), place });
        parts.filter(|part| self.secret.contains(&part.secret)).collect()
    }
}

/// What has been delivered so far.
#[derive(Default)]
pub struct Record {
    /// The names whose values had no credential.
    pub settings: BTreeSet<String>,
    /// The names that got a stand-in, and have no host.
    pub replaced: BTreeSet<String>,
    /// For each name that has a host, its real values by their stand-ins.
    pub bound: BTreeMap<String, BTreeMap<String, SecretString>>,
    /// The names that have a host, and a credential too short to be masked in its replies.
    pub too_short_to_bind: BTreeSet<String>,
    /// The names that have a host, and were delivered as they are all the same.
    pub bound_in_vain: BTreeSet<String>,
    /// Whether a program can read a real credential.
    pub has_revealed: bool,
}

/// An env file as a run is to have it.
pub struct DeliveredFile {
    pub content: String,
    /// The numbers of the lines that were left empty, because they could not be taken apart.
    pub unread_lines: Vec<usize>,
}

impl Delivery {
    pub fn with_stand_ins(rulings: Rulings, stand_ins: StandIns, known: Known) -> Self {
        Self { stand_ins: Some(stand_ins), known, ..Self::as_it_is(rulings) }
    }

    /// For a program that nothing confines.
    pub fn as_it_is(rulings: Rulings) -> Self {
        let revealed = Redactor::obeying(rulings.clone());
        Self {
            rulings,
            stand_ins: None,
            known: Known::default(),
            record: Record::default(),
            revealed,
        }
    }

    pub fn variable(&mut self, name: &str, value: &str) -> String {
        self.value(name, value, false)
    }

    /// A comment is left out, since it can hold an old password, and no program reads it.
    pub fn env_file(&mut self, content: &str, is_revealed: bool) -> DeliveredFile {
        let is_revealed = is_revealed || self.rulings.reveals_all || self.stand_ins.is_none();
        self.record.has_revealed |= is_revealed;

        let (mut edits, mut unread_lines) = (Vec::new(), Vec::new());
        let (mut line, mut counted) = (1, 0);
        for Piece { kind, place } in env_file::pieces(content) {
            match kind {
                Kind::ValueOf(name) => {
                    edits.push((place.clone(), self.value(&name, &content[place], is_revealed)));
                }
                _ if is_revealed => self.revealed.learn_env_file(&content[place]),
                Kind::Comment => edits.push((place, String::new())),
                Kind::Unread => {
                    line += content[counted..place.start].matches('\n').count();
                    counted = place.start;
                    unread_lines.push(line);
                    edits.push((place, String::new()));
                }
            }
        }
        DeliveredFile { content: edited(content, edits), unread_lines }
    }

    fn value(&mut self, name: &str, value: &str, is_revealed: bool) -> String {
        let Self { rulings, stand_ins, known, record, revealed } = self;
        let mut parts = rulings.credentials_in(name, value);
        parts.retain(|part| rulings.insists_on(name) || !known.public.contains(&part.secret));
        if parts.is_empty() && !rulings.ratings.contains_key(name) {
            parts = known.secrets_in(value);
        }
        if parts.is_empty() {
            record
                .settings
                .extend((!value.is_empty() && !name.is_empty()).then(|| name.to_owned()));
            return value.to_owned();
        }

        let is_bound = rulings.bound.contains(name);
        let is_revealed = is_revealed || rulings.reveals_all || rulings.revealed.contains(name);
        let Some(stand_ins) = stand_ins.as_ref().filter(|_| is_bound || !is_revealed) else {
            record.has_revealed = true;
            revealed.learn_variable(name, value);
            record.bound_in_vain.extend(is_bound.then(|| name.to_owned()));
            return value.to_owned();
        };

        let mut edits = Vec::new();
        for Part { place, secret } in parts {
            let stand_in = stand_ins.of(&secret);
            let was_encoded = value[place.clone()] != secret;
            let encoded = was_encoded.then(|| utf8_percent_encode(&stand_in, STRICT).to_string());
            edits.push((place, encoded.unwrap_or_else(|| stand_in.clone())));
            if is_bound && secret.len() < MIN_LENGTH {
                record.too_short_to_bind.insert(name.to_owned());
            } else if is_bound {
                record.bound.entry(name.to_owned()).or_default().insert(stand_in, secret.into());
            } else {
                record.replaced.insert(name.to_owned());
            }
        }
        edited(value, edits)
    }
}

/// Each name in an env file, with its value.
pub fn variables_in(content: &str) -> impl Iterator<Item = (String, &str)> {
    env_file::pieces(content).into_iter().filter_map(|Piece { kind, place }| match kind {
        Kind::ValueOf(name) => Some((name, &content[place])),
        Kind::Comment | Kind::Unread => None,
    })
}

/// `text` with something else in each of some places, which are in order and apart.
fn edited(text: &str, edits: Vec<(Range<usize>, String)>) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (place, replacement) in edits {
        result += &text[done..place.start];
        result += &replacement;
        done = place.end;
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use rstest::rstest;
    use secrecy::ExposeSecret;

    use super::*;
    use crate::Sensitivity;

    const SECRET: &str = "Summer-Rain71";

    fn stand_ins() -> StandIns {
        StandIns::new(b"key", "task")
    }

    fn obeying(rulings: Rulings) -> Delivery {
        let known = Known { secret: names([SECRET, "sunflower"]), public: names(["postgres"]) };
        Delivery::with_stand_ins(rulings, stand_ins(), known)
    }

    fn names<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
        names.map(String::from).into()
    }

    #[rstest]
    #[case("DB_PASSWORD=@@\n")]
    #[case("\u{feff}db_password = @@\r\nPORT=3000\r\n\r\n")]
    #[case("PORT=3000\rexport DB_PASS='@@'\r")]
    #[case("set \"DB_PASSWORD=@@\"\r\nSET PORT=3000")]
    #[case("$env:DB_PASSWORD = \"@@\"")]
    #[case("declare -x DB_PASSWORD=\"@@\";")]
    #[case("[default]\naws_secret_access_key = @@\n")]
    #[case("password: @@")]
    #[case("SMTPHOST=mail\nSMTPPASS=@@")]
    #[case("[profile dev-1]\nkey=@@")]
    #[case("//registry.example/:_authToken=@@")]
    #[case("URL=postgres://app:@@@db.example:5432/app?sslmode=require")]
    #[case("DB=\"Server=db;User Id=sa;Password=@@;Pooling=true;\"")]
    #[case("{\n  \"type\": \"service_account\",\n  \"private_key\": \"@@\"\n}\n")]
    fn only_the_credential_changes(#[case] file: &str) {
        let file_with = |value: &str| file.replacen("@@", value, 1);
        let delivered = obeying(Rulings::default()).env_file(&file_with(SECRET), false);
        assert_eq!(delivered.content, file_with(&stand_ins().of(SECRET)));
        assert_eq!(delivered.unread_lines, [0; 0]);
    }

    #[rstest]
    #[case("# OLD_PASS=Summer-Rain71\nPORT=1 # was Summer-Rain71\nA= # none", "\nPORT=1\nA=", &[])]
    #[case("PORT=1\nSummer-Rain71\n\nsetx PASS Summer-Rain71\n", "PORT=1\n\n\n\n", &[2, 4])]
    #[case("-----BEGIN PRIVATE KEY-----\nx9Fq2LmZ7pTt4Kd8==\n", "\n\n", &[1, 2])]
    #[case("x9Fq2LmZ7pTt4Kd8=1", "", &[1])]
    #[case("P\0A\0S\0S\0=\0x\0", "", &[1])]
    fn what_cannot_be_rated_is_left_out(
        #[case] file: &str,
        #[case] expected: &str,
        #[case] unread: &[usize],
    ) {
        let mut delivery = obeying(Rulings::default());
        let delivered = delivery.env_file(file, false);
        assert_eq!((&*delivered.content, &*delivered.unread_lines), (expected, unread));
        assert!(!delivery.record.has_revealed);

        assert_eq!(delivery.env_file(file, true).content, file);
        assert!(delivery.record.has_revealed);
    }

    #[rstest]
    #[case("passwords:\n  prod:\n    db: @\nports:\n  db: 80\n", "moonlight")]
    #[case("[secrets]\ndb = @\n[names]\ndb = shop\n", "moonlight")]
    #[case("DB_NAME=@\nSTART_CMD=\"connect --as @\"", "sunflower")]
    fn a_plain_word_is_a_credential_by_what_is_around_it(#[case] file: &str, #[case] word: &str) {
        let delivered = obeying(Rulings::default()).env_file(&file.replace('@', word), false);
        assert_eq!(delivered.content, file.replace('@', &stand_ins().of(word)));
    }

    #[test]
    fn two_variables_that_shared_a_password_still_do() {
        let mut delivery = obeying(Rulings::default());
        let alone = delivery.variable("DB_PASS", "p@ss/w0rd");
        let url = delivery.variable("DB", "pg://app:p%40ss%2Fw0rd@db/x");
        assert_eq!(url, format!("pg://app:{}@db/x", alone.replace('/', "%2F")));
        assert_eq!(delivery.record.replaced, names(["DB", "DB_PASS"]));
    }

    #[test]
    fn the_owner_has_the_last_word() {
        let ratings = [("FIXTURE", Sensitivity::Setting), ("DB_NAME", Sensitivity::Credential)];
        let mut delivery = obeying(Rulings {
            ratings: ratings.map(|(name, rating)| (name.to_owned(), rating)).into(),
            bound: names(["NPM_TOKEN"]),
            revealed: names(["SHOWN", "NPM_TOKEN"]),
            reveals_all: false,
        });
        let mut is_as_it_is = |name, value| delivery.variable(name, value) == value;
        assert!(is_as_it_is("FIXTURE", SECRET) && is_as_it_is("DB_PASS", "postgres"));
        assert!(!is_as_it_is("DB_NAME", "postgres") && !is_as_it_is("NPM_TOKEN", SECRET));
        assert!(!delivery.record.has_revealed);

        assert_eq!(delivery.variable("SHOWN", SECRET), SECRET);
        let Record { settings, replaced, bound, has_revealed, .. } = delivery.record;
        assert_eq!((settings, replaced), (names(["DB_PASS", "FIXTURE"]), names(["DB_NAME"])));
        assert_eq!(bound["NPM_TOKEN"][&stand_ins().of(SECRET)].expose_secret(), SECRET);
        assert!(has_revealed);
    }

    #[rstest]
    #[case::for_every_name(obeying(Rulings { reveals_all: true, ..Rulings::default() }))]
    #[case::with_no_stand_ins(Delivery::as_it_is(Rulings::default()))]
    fn what_is_revealed_is_delivered_whole(#[case] mut delivery: Delivery) {
        let file = format!("# Ours.\nDB_PASS={SECRET}");
        assert_eq!(delivery.env_file(&file, false).content, file);
        assert_eq!(delivery.variable("DB_PASS", SECRET), SECRET);
    }

    #[test]
    fn an_empty_value_is_no_setting() {
        let mut delivery = obeying(Rulings::default());
        delivery.env_file("PORT=80\nHOST=", false);
        assert_eq!(delivery.record.settings, names(["PORT"]));
    }

    #[rstest]
    #[case("x9Fq2Lm", false)]
    #[case("x9Fq2LmZ", true)]
    fn a_credential_that_is_too_short_to_mask_is_not_bound(
        #[case] secret: &str,
        #[case] is_bound: bool,
    ) {
        let mut delivery = obeying(Rulings { bound: names(["TOKEN"]), ..Rulings::default() });
        assert_ne!(delivery.variable("TOKEN", secret), secret);
        assert_eq!(delivery.record.bound.contains_key("TOKEN"), is_bound);
        assert_eq!(delivery.record.too_short_to_bind.contains("TOKEN"), !is_bound);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 512, ..Default::default() })]

        #[test]
        fn a_generated_key_is_never_delivered_whatever_is_around_it(
            before in AROUND, after in AROUND, key in "([g-z][0-9][G-Z]){6}",
        ) {
            let file = format!("{before}{key}{after}");
            let delivered = obeying(Rulings::default()).env_file(&file, false);
            prop_assert!(!delivered.content.contains(&key), "{}", delivered.content);
        }
    }

    const AROUND: &str = r#"(URL|NAME|é|a://|[="'{}\[\]:;,&?@#/\\ \n]){0,12}"#;
}
