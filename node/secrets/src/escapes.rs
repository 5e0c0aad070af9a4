//! Reads one character of a text in which URL, XML and backslash escapes may be mixed and nested.

/// How many escapes, one inside another, are undone. JSON in an XML attribute in a URL has three.
pub const MAX_LAYERS: usize = 4;
const MAX_ENTITY_NAME_BYTES: usize = 8;
/// Enough for any code point, with some zeros before it.
const MAX_DIGITS: usize = 8;

/// HTML's names for ASCII, and for the euro sign.
#[rustfmt::skip]
const ASCII_ENTITIES: &[(&str, char)] = &[
    ("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\''),
    ("excl", '!'), ("num", '#'), ("dollar", '$'), ("percnt", '%'), ("lpar", '('),
    ("rpar", ')'), ("ast", '*'), ("plus", '+'), ("comma", ','), ("period", '.'),
    ("sol", '/'), ("colon", ':'), ("semi", ';'), ("equals", '='), ("quest", '?'),
    ("commat", '@'), ("lsqb", '['), ("lbrack", '['), ("bsol", '\\'), ("rsqb", ']'),
    ("rbrack", ']'), ("Hat", '^'), ("lowbar", '_'), ("grave", '`'), ("lcub", '{'),
    ("lbrace", '{'), ("vert", '|'), ("verbar", '|'), ("rcub", '}'), ("rbrace", '}'),
    ("Tab", '\t'), ("NewLine", '\n'), ("euro", '€'),
];
/// HTML's names for U+00A0 to U+00FF, in order.
const LATIN_1_ENTITIES: &[&str] = &[
    "nbsp", "iexcl", "cent", "pound", "curren", "yen", "brvbar", "sect", "uml", "copy", "ordf",
    "laquo", "not", "shy", "reg", "macr", "deg", "plusmn", "sup2", "sup3", "acute", "micro",
    "para", "middot", "cedil", "sup1", "ordm", "raquo", "frac14", "frac12", "frac34", "iquest",
    "Agrave", "Aacute", "Acirc", "Atilde", "Auml", "Aring", "AElig", "Ccedil", "Egrave", "Eacute",
    "Ecirc", "Euml", "Igrave", "Iacute", "Icirc", "Iuml", "ETH", "Ntilde", "Ograve", "Oacute",
    "Ocirc", "Otilde", "Ouml", "times", "Oslash", "Ugrave", "Uacute", "Ucirc", "Uuml", "Yacute",
    "THORN", "szlig", "agrave", "aacute", "acirc", "atilde", "auml", "aring", "aelig", "ccedil",
    "egrave", "eacute", "ecirc", "euml", "igrave", "iacute", "icirc", "iuml", "eth", "ntilde",
    "ograve", "oacute", "ocirc", "otilde", "ouml", "divide", "oslash", "ugrave", "uacute", "ucirc",
    "uuml", "yacute", "thorn", "yuml",
];

/// What an escape stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Byte(u8),
    /// A character outside ASCII.
    Wide(char),
}

/// Whether an escape can start with `byte`.
pub const fn is_opener(byte: u8) -> bool {
    (byte == b'%') | (byte == b'&') | (byte == b'\\')
}

/// The unit at `at`, with up to `layers` of escapes undone, and where the next one starts.
pub fn read(text: &[u8], mut at: usize, layers: usize) -> Option<(Unit, usize)> {
    // In UTF-16, a NUL follows each character of an escape.
    if text.get(at) == Some(&0) {
        at += 1;
    }
    let (mut unit, mut end) = (Unit::Byte(*text.get(at)?), at + 1);

    // The rest of an escape has been through the same layers as the character that opens it.
    for layers in 0..layers {
        let mut body = Body { text, at: end, layers };
        let meant = match unit {
            Unit::Byte(b'%') => body.after_percent(),
            Unit::Byte(b'&') => body.after_ampersand(),
            Unit::Byte(b'\\') => body.after_backslash(),
            _ => break,
        };
        if let Some(meant) = meant {
            (unit, end) = (meant, body.at);
        }
    }
    Some((unit, end))
}

/// What follows the character that opens an escape.
struct Body<'a> {
    text: &'a [u8],
    at: usize,
    layers: usize,
}

impl Body<'_> {
    /// `%2F`, or `%u20AC` from JavaScript's `escape`.
    fn after_percent(&mut self) -> Option<Unit> {
        match self.next()? {
            b'u' => self.utf16(b'%'),
            first => self.byte(first, 16, 1),
        }
    }

    /// `&lt;`, `&#60;` or `&#x3C;`.
    fn after_ampersand(&mut self) -> Option<Unit> {
        let first = self.next()?;
        if first != b'#' {
            return self.named_entity(first);
        }
        let radix = if self.skip(|byte| byte.eq_ignore_ascii_case(&b'x')) { 16 } else { 10 };
        self.code_point_until(b';', radix)
    }

    /// The escapes of C and of the languages that took them over, and a backslash before any sign.
    fn after_backslash(&mut self) -> Option<Unit> {
        match self.next()? {
            b'u' | b'x' if self.skip(|byte| byte == b'{') => self.code_point_until(b'}', 16),
            b'u' => self.utf16(b'\\'),
            b'U' => code_point(self.digits(16, 8)?),
            b'x' => self.byte(b'0', 16, 2),
            first @ b'0'..=b'3' => self.byte(first, 8, 2),
            b'n' | b'r' | b't' | b'f' => Some(Unit::Byte(b' ')),
            sign => sign.is_ascii_punctuation().then_some(Unit::Byte(sign)),
        }
    }

    fn named_entity(&mut self, mut byte: u8) -> Option<Unit> {
        let mut name = [0; MAX_ENTITY_NAME_BYTES];
        let mut length = 0;
        while byte != b';' {
            *name.get_mut(length).filter(|_| byte.is_ascii_alphanumeric())? = byte;
            length += 1;
            byte = self.next()?;
        }
        let name = str::from_utf8(&name[..length]).ok()?;

        let ascii = ASCII_ENTITIES.iter().map(|&(known, character)| (known, u32::from(character)));
        let latin_1 = LATIN_1_ENTITIES.iter().copied().zip(0xa0..);
        let (_, number) = ascii.chain(latin_1).find(|(known, _)| *known == name)?;
        code_point(number)
    }

    /// Four digits, and a second such escape if they are half of a character.
    fn utf16(&mut self, opener: u8) -> Option<Unit> {
        let first = self.digits(16, 4)?;
        if let Some(whole) = code_point(first) {
            return Some(whole);
        }
        (self.skip(|byte| byte == opener) && self.skip(|byte| byte == b'u')).then_some(())?;
        let halves = [u16::try_from(first).ok()?, u16::try_from(self.digits(16, 4)?).ok()?];
        char::decode_utf16(halves).next()?.ok().map(Unit::Wide)
    }

    fn byte(&mut self, first: u8, radix: u32, more_digits: u32) -> Option<Unit> {
        let high = char::from(first).to_digit(radix)? * radix.pow(more_digits);
        u8::try_from(high + self.digits(radix, more_digits)?).ok().map(Unit::Byte)
    }

    fn code_point_until(&mut self, closer: u8, radix: u32) -> Option<Unit> {
        let mut number = 0;
        for _ in 0..MAX_DIGITS {
            number = number * radix + self.digits(radix, 1)?;
            if self.skip(|byte| byte == closer) {
                return code_point(number);
            }
        }
        None
    }

    fn digits(&mut self, radix: u32, count: u32) -> Option<u32> {
        (0..count).try_fold(0, |number, _| {
            Some(number * radix + char::from(self.next()?).to_digit(radix)?)
        })
    }

    fn skip(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
        let before = self.at;
        let is_there = self.next().is_some_and(is_wanted);
        if !is_there {
            self.at = before;
        }
        is_there
    }

    fn next(&mut self) -> Option<u8> {
        let (Unit::Byte(byte), end) = read(self.text, self.at, self.layers)? else { return None };
        self.at = end;
        Some(byte)
    }
}

fn code_point(number: u32) -> Option<Unit> {
    let character = char::from_u32(number)?;
    Some(if character.is_ascii() { Unit::Byte(character as u8) } else { Unit::Wide(character) })
}
