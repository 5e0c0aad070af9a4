use base64::prelude::*;
use proptest::{prelude::*, test_runner::RngSeed};
use rstest::rstest;

use super::*;

const SECRET: &str = "s3cr3t/\"pä ss\"+w0rd?>>";

pub(crate) fn knowing(secret: &str) -> Redactor {
    let redactor = Redactor::default();
    redactor.learn(secret);
    redactor
}

#[rstest]
#[case::plain(SECRET.into())]
#[case::hex(hex::encode_upper(SECRET))]
#[case::url("s3cr3t%2F%22p%C3%A4%20ss%22%2Bw0rd%3F%3E%3E".into())]
#[case::form("s3cr3t%2f%22p%c3%a4+ss%22%2bw0rd%3f%3e%3e".into())]
#[case::json(r#"s3cr3t/\"p\u00e4 ss\"+w0rd?>>"#.into())]
#[case::go_json(r#"s3cr3t/\"pä ss\"+w0rd?\u003e\u003e"#.into())]
#[case::dotnet_json(r"s3cr3t/\u0022p\u00E4 ss\u0022\u002Bw0rd?\u003E\u003E".into())]
#[case::every_byte_escaped(SECRET.bytes().map(|byte| format!("%{byte:02X}")).collect())]
#[case::every_character_escaped(SECRET.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect())]
#[case::wrapped(SECRET.replace('3', "3\r\n  "))]
#[case::coloured(SECRET.replace('3', "\x1b[31m3\x1b[0m"))]
#[case::tagged(SECRET.replace('3', "3\u{e0041}\u{200b}"))]
#[case::ignorable(SECRET.replace('3', "3\u{fe00}\u{34f}\u{61c}\u{3164}"))]
fn masks(#[case] spelling: String) {
    assert_eq!(knowing(SECRET).mask(format!("a {spelling} b")).as_str(), "a [redacted] b");
}

const PASSWORD: &str = r#"Tq7&vex<Lm>4"du'ne"#;

#[rstest]
#[case::xml_attribute(PASSWORD, "Tq7&amp;vex&lt;Lm&gt;4&quot;du&apos;ne")]
#[case::xml_text(PASSWORD, r#"Tq7&amp;vex&lt;Lm>4"du'ne"#)]
#[case::html_decimal(PASSWORD, "Tq7&#38;vex&#060;Lm&#62;4&#34;du&#039;ne")]
#[case::html_hex(PASSWORD, "Tq7&#x26;vex&#x3C;Lm&#X3e;4&#x22;du&#x27;ne")]
#[case::html_5("a/b=c!d(e)9", "a&sol;b&equals;c&excl;d&lpar;e&rpar;9")]
#[case::html_latin_1("pä£ßÿ-w0rd€", "p&auml;&pound;&szlig;&yuml;-w0rd&euro;")]
#[case::xml_twice(PASSWORD, "Tq7&amp;amp;vex&amp;lt;Lm&amp;gt;4&amp;quot;du&amp;#39;ne")]
#[case::cdata("Tq7]]>vex4", "Tq7]]]]><![CDATA[>vex4")]
#[case::shell_single_quotes(PASSWORD, r#"Tq7&vex<Lm>4"du'\''ne"#)]
#[case::python_shlex(PASSWORD, r#"Tq7&vex<Lm>4"du'"'"'ne"#)]
#[case::printf_q(PASSWORD, r#"Tq7\&vex\<Lm\>4\"du\'ne"#)]
#[case::shell_double_quotes("a$b`c\\d!e9", r"a\$b\`c\\d!e9")]
#[case::shell_octal("pä ss-w0rd", r"p\303\244 ss-w0rd")]
#[case::git_trace("Summer!2026", r"Summer'\!'2026")]
#[case::powershell("a$b\"cdef9", "a`$b`\"cdef9")]
#[case::python_repr(PASSWORD, r#"Tq7&vex<Lm>4"du\'ne"#)]
#[case::python_bytes("pä ss-w0rd", r"p\xc3\xa4 ss-w0rd")]
#[case::python_ascii("pä€😀-w0rd", r"p\xe4\u20ac\U0001f600-w0rd")]
#[case::ruby("a#{b}#$cd9", r"a\#{b}\#$cd9")]
#[case::rust("pä😀'-w0rd", r"p\u{e4}\u{1f600}\'-w0rd")]
#[case::sql_and_yaml(PASSWORD, r#"Tq7&vex<Lm>4"du''ne"#)]
#[case::csv(PASSWORD, r#"Tq7&vex<Lm>4""du'ne"#)]
#[case::compose("Pa$$w0rd%x", "Pa$$$$w0rd%%x")]
#[case::java_properties("a=b:c#d😀 9", r"a\=b\:c\#d\uD83D\uDE00\ 9")]
#[case::regex_and_markdown("a.b*c_[d]9", r"a\.b\*c\_\[d\]9")]
#[case::url_in_part(PASSWORD, "Tq7&vex%3CLm%3E4%22du'ne")]
#[case::url_twice(PASSWORD, "Tq7%2526vex%253CLm%253E4%2522du%2527ne")]
#[case::java_form("a b*c~d/e9", "a+b*c%7Ed%2Fe9")]
#[case::json_in_xml(PASSWORD, r"Tq7&amp;vex&lt;Lm&gt;4\&quot;du'ne")]
#[case::xml_in_json(PASSWORD, r#"Tq7\u0026amp;vex\u0026lt;Lm\u0026gt;4\"du'ne"#)]
#[case::xml_in_a_url(PASSWORD, "Tq7%26amp%3Bvex%26lt%3BLm%3E4%22du%26%2339%3Bne")]
#[case::xml_in_utf16("a<b>cdef9", "a\0&\0l\0t\0;\0b\0>\0c\0d\0e\0f\x009")]
#[case::base64_in_a_url("ab?de>gh?", "YWI%2FZGU%2BZ2g%2F")]
#[case::wrapped_in_json("open-sesame", r"open-\r\nsesame")]
#[case::holds_an_escape(r"ab\n%41&lt;c<z9", r"ab\\n%41&amp;lt;c&lt;z9")]
#[case::holds_one_that_quoting_breaks("a&lt;b-cd9", r"a\&lt\;b-cd9")]
#[case::holds_one_that_a_backtick_breaks("a&lt;b\"cd9", "a&lt`;b`\"cd9")]
#[case::ends_in_an_opener("a<b-cdef9%", "a&lt;b-cdef9%")]
fn sees_through_quoting(#[case] secret: &str, #[case] spelling: &str) {
    let redactor = knowing(secret);
    let text = format!("100% {spelling} failed");
    assert_eq!(redactor.mask(&text).as_str(), "100% [redacted] failed");

    let mut scanner = redactor.scanner();
    text.bytes().for_each(|byte| scanner.feed(&[byte]));
    assert_eq!(scanner.finish().len(), 1);
}

#[rstest]
#[case("password\\", "a password")]
#[case("password'", "a password")]
#[case("Pa$$word1", "Paword1")]
#[case("open-sesame", "openSesame open_sesame")]
#[case("!!!!!!!!", "Hello!")]
fn a_look_alike_is_left_alone(#[case] secret: &str, #[case] text: &str) {
    assert_eq!(knowing(secret).mask(text).as_str(), text);
}

#[test]
fn a_quoted_secret_is_found_across_the_scanners_batches() {
    let spelling: String = PASSWORD.bytes().map(|byte| format!("&#{byte}; ")).collect();
    let mut scanner = knowing(PASSWORD).scanner();
    for cut in [1, spelling.len() / 2, spelling.len() - 2] {
        scanner.feed(format!("{}{}", ".".repeat(70_000), &spelling[..cut]).as_bytes());
        scanner.feed(&spelling.as_bytes()[cut..]);
        assert_eq!(scanner.finish().len(), 1);
    }
}

#[test]
fn an_escape_cannot_swallow_the_first_letter_and_free_the_rest() {
    assert!(!knowing(SECRET).mask(format!("\x1b[{SECRET}")).as_str().contains("w0rd"));
}

#[test]
fn decoding_cannot_complete_a_secret() {
    assert_eq!(knowing("open\u{fffd}sesame").mask(b"open\xffsesame").as_str(), "[redacted]");
}

#[test]
fn a_known_secret_does_not_rebuild_the_matcher() {
    let redactor = knowing(SECRET);
    let before = redactor.matcher();
    redactor.learn(SECRET);
    assert!(Arc::ptr_eq(&before, &redactor.matcher()));
}

#[test]
fn what_is_learnt_after_a_large_file_is_found_beside_it() {
    let redactor = knowing(&"long-".repeat(4000));
    redactor.learn_env_file("API_KEY=abcdefgh12\nMODE=bluebird");
    assert_eq!(redactor.mask("gh12345678").as_str(), "gh12345678");

    redactor.learn("gh12345678");
    redactor.learn("bluebird");
    let text = "bluebird <abcdefgh12345678>";
    assert_eq!(redactor.mask(text).as_str(), "[redacted] <[redacted]>");
    let mut scanner = redactor.scanner();
    scanner.feed(text.as_bytes());
    assert_eq!(scanner.finish().len(), 3);
}

#[test]
fn overlapping_secrets_leave_no_part() {
    let redactor = knowing("abcdefgh12");
    redactor.learn("gh12345678");
    assert_eq!(redactor.mask("<abcdefgh12345678>").as_str(), "<[redacted]>");
}

#[test]
fn a_window_that_opens_inside_a_secret_hides_the_rest() {
    let window = format!("{}{}", &SECRET[3..], ".".repeat(500));
    let clean = knowing(SECRET).mask_window(window.as_bytes(), true);
    assert!(clean.as_str().starts_with("[redacted]...."), "{clean}");
}

#[rstest]
#[case("export DB_PASS='tr0ub4dor' # rotate", "tr0ub4dor", true)]
#[case("set \"DB_PASSWORD=Summer-Rain71\"", "Summer-Rain71", true)]
#[case("DB_PASS=tr0ub4dor#rotate", "tr0ub4dor", true)]
#[case(r#"DB_PASS="tr0\"ub\$4dor""#, "tr0\"ub$4dor", true)]
#[case(r"DB_PASS='tr0ub'\''4dor'", "tr0ub'4dor", true)]
#[case("DB_PASS=${DB_PASS:-tr0ub4dor}", "tr0ub4dor", true)]
#[case("DB=pg://app:p%40ss-word@db/x", "p@ss-word", true)]
#[case("DB=app:tr0ub4dor@tcp(db:3306)/x", "tr0ub4dor", true)]
#[case("BASIC_AUTH=app:longwinter", "longwinter", true)]
#[case("HEADER=Basic YXBwOnRyMHViNGRvcg==", "tr0ub4dor", true)]
#[case("API_KEYS=first-key-1, second-key-2", "second-key-2", true)]
#[case("PASSPHRASE=\"correct horse\nbattery staple\"", "battery staple", true)]
#[case(r"K=-----BEGIN PRIVATE KEY-----\nshortEnd==\n", "shortEnd==", true)]
#[case("# OLD_PASS=sunflower", "sunflower", true)]
#[case("API_KEY= # was x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", true)]
#[case("lamp river socket mango", "lamp river socket mango", true)]
#[case("PASSPHRASE='battery-staple 20242025'", "battery-staple", false)]
#[case("DB_PASS=Dashboard#2024", "Dashboard", false)]
#[case("DB_PASS=tr0ub4dor # default, see compose.yml", "see compose.yml", false)]
#[case("# Password: whatever you like", "whatever you like", false)]
#[case("DB=Server=db-primary;Password=tr0ub4dor", "db-primary", false)]
#[case("T=eyJhbGciOiJIUzI1NiJ9.e30.x9Fq2LmZ7pTt4Kd8", "eyJhbGciOiJIUzI1NiJ9", false)]
fn what_an_env_file_keeps_from_being_pushed(
    #[case] file: &str,
    #[case] text: &str,
    #[case] is_refused: bool,
) {
    let redactor = Redactor::default();
    redactor.learn_env_file(file);
    assert_eq!(redactor.mask_credentials(text).as_str() != text, is_refused);
}

#[test]
fn a_setting_is_masked_but_is_no_credential() {
    let redactor = Redactor::default();
    redactor.learn_env_file("NODE_ENV=production\nPIN=1234");
    assert_eq!(redactor.mask("production 1234").as_str(), "[redacted] 1234");
    let mut scanner = redactor.scanner();
    scanner.feed(b"production");
    assert!(scanner.finish().is_empty());
}

#[test]
fn a_setting_that_turns_out_to_be_a_credential_stays_one() {
    let redactor = Redactor::default();
    let mut shown = Vec::new();
    for name in ["MODE", "API_KEY", "MODE"] {
        redactor.learn_variable(name, "open-sesame");
        shown.push(redactor.mask_credentials("open-sesame").to_string());
    }
    assert_eq!(shown, ["open-sesame", "[redacted]", "[redacted]"]);
}

#[test]
fn a_ruling_covers_every_line_of_a_value_and_no_other_name() {
    let rulings = [("FIXTURE", Sensitivity::Setting), ("WORDS", Sensitivity::Credential)];
    let redactor = Redactor::obeying(Rulings {
        ratings: rulings.map(|(name, it)| (name.into(), it)).into(),
        ..Rulings::default()
    });
    redactor.learn_env_file(
        "FIXTURE='one\nx9Fq2LmZ7pTt4Kd8'\n# z8Gr3KnY6qSs5Je7\nWORDS='first line\nsecond line'\n\
         PIN=1234\nEMPTY=''\nMODE=production",
    );
    let stops = |text| redactor.mask_credentials(text).as_str() != text;
    let texts = ["x9Fq2LmZ7pTt4Kd8", "z8Gr3KnY6qSs5Je7", "first line", "second line"];
    assert_eq!(texts.map(stops), [false, true, true, true]);
    assert_eq!(redactor.mask(texts[0]).as_str(), "[redacted]");
}

#[test]
fn text_is_cut_only_after_it_is_masked_and_only_between_characters() {
    let clean = knowing(SECRET).clean_error(&format!("é: {SECRET}é"));
    assert_eq!(clean.to_string(), "é: [redacted]é");
    assert_eq!(clean.tail(3).as_str(), "]é");
    assert_eq!(clean.masked().slice(|text| &text[4..7]).as_str(), "[re");
    assert_eq!(clean.head(1).non_empty(), None);
}

#[test]
fn marks_fall_in_the_right_places_in_a_long_text() {
    let prose = "a few words\n".repeat(40);
    let text = |secret| format!("{prose}{secret}{secret}{prose}{secret}.");
    assert_eq!(knowing(SECRET).mask(text(SECRET)).as_str(), text("[redacted]"));
}

#[rstest]
#[case::coloured(&["open\x1b[1;31m-sesame"], 1)]
#[case::invisible(&["open\u{200b}-[12]\u{200b}"], 1)]
#[case::an_escape_that_ends_in_the_secret(&["\x1b[open-sesame"], 1)]
#[case::in_two_streams(&["open-", "sesame"], 0)]
fn scans(#[case] streams: &[&str], #[case] expected: usize) {
    let redactor = knowing("open-sesame");
    redactor.learn("open-[12]");
    let mut scanner = redactor.scanner();
    let found = streams.iter().flat_map(|stream| {
        scanner.feed(stream.as_bytes());
        scanner.finish()
    });
    assert_eq!(found.count(), expected);
}

#[test]
fn a_control_character_is_removed_wherever_it_stands() {
    for length in 0..300 {
        let prose = "a".repeat(length);
        assert_eq!(Redactor::default().mask(format!("{prose}\x07")).as_str(), prose);
    }
}

#[test]
fn blanking_keeps_the_length_and_sees_through_utf16() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let mut bytes = utf16("(a&lt;b>cdef9)");
    knowing("a<b>cdef9").blank(&mut bytes);
    assert_eq!(bytes, [&b"(\0"[..], &[b'*'; 23], b"\0)\0"].concat());
}

#[test]
fn it_counts_only_credentials_and_leaves_room_for_any_spelling() {
    let redactor = knowing("open-sesame");
    redactor.learn("x9Fq2LmZ");
    redactor.learn_variable("NODE_ENV", "production");
    assert_eq!(redactor.credentials(), ["open-sesame", "x9Fq2LmZ"]);
    assert_eq!(redactor.credential_count(), 2);
    assert!(redactor.longest_spelling() >= "open-sesame".len() * "&amp;#111;".len());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 64, ..Default::default() })]

    #[test]
    fn base64_is_found_at_any_alignment_and_chunking(
        secret in "[!-~]{8,40}", before in ".{0,5}", after in ".{0,5}", size in 1..30usize,
    ) {
        let encoded = BASE64_URL_SAFE.encode(format!("{before}{secret}{after}"));
        let redactor = knowing(&secret);
        let mut scanner = redactor.scanner();
        for chunk in encoded.as_bytes().chunks(size) {
            scanner.feed(chunk);
        }
        prop_assert_eq!(scanner.finish().len(), 1);
        prop_assert!(redactor.mask(&encoded).as_str().contains("[redacted]"));
    }
}
