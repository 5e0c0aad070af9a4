//! Reads a program's output for errors that the boundary could have caused. These are only
//! suspicions: the program may have printed anything.

use std::sync::LazyLock;

use fleet_secrets::Redactor;
use regex::{Regex, RegexBuilder};

/// The errors that explain a failure come last, and only so many are looked at.
const MAX_LINES: usize = 64;
const MAX_PATHS_IN_A_LINE: usize = 12;
/// Each may tell a fleet's platform that a port is in use.
const MAX_PORTS: usize = 5;
const MAX_LINE_BYTES: usize = 8 * 1024;

/// Whether the text matches a pattern in any letter case. It is compiled on first use.
macro_rules! says {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            RegexBuilder::new($pattern).case_insensitive(true).build().expect("a literal pattern")
        });
        PATTERN.is_match($text)
    }};
}

/// What a program printed, without its colours.
pub struct Complaints(String);

/// One line that tells of a file that could not be used.
#[derive(Debug, PartialEq, Eq)]
pub struct FileComplaint<'a> {
    /// Each part of the line that could be the file's path.
    pub paths: Vec<&'a str>,
    pub is_about_writing: bool,
    /// The error is about permission, and not that the file is missing.
    pub is_refusal: bool,
}

impl Complaints {
    pub fn in_output(printed: &[u8]) -> Self {
        Self(Redactor::default().mask(printed).to_string())
    }

    /// The lines that complain about a file, the last line first.
    pub fn about_files(&self) -> impl Iterator<Item = FileComplaint<'_>> {
        let lines = self.0.rsplit(['\n', '\r']).filter(|line| line.len() <= MAX_LINE_BYTES);
        lines.filter(|line| tells_of_a_file(line)).take(MAX_LINES).map(|line| FileComplaint {
            paths: paths_in(line),
            is_about_writing: tells_of_writing(line),
            is_refusal: says!(line, "permission denied|access ?denied|EACCES"),
        })
    }

    pub fn tell_of_no_permission(&self) -> bool {
        // The `usable ... IP` message is all that Gradle prints when its UDP socket is refused.
        says!(&self.0, "not permitted|EPERM|usable (wildcard|local) IP")
    }

    pub fn tell_of_a_refused_move(&self) -> bool {
        says!(&self.0, "cross-device link|EXDEV")
    }

    pub fn tell_of_no_user_namespace(&self) -> bool {
        says!(&self.0, "no usable sandbox|SUID sandbox helper|(create|move to)( a)? new namespace")
    }

    pub fn tell_of_no_server(&self) -> bool {
        tells_of_no_server(&self.0)
    }

    /// The numbers on the last few lines that tell of a refused connection.
    pub fn ports_with_no_server(&self) -> impl Iterator<Item = u16> {
        let lines = self
            .0
            .rsplit('\n')
            .filter(|line| line.len() <= MAX_LINE_BYTES && tells_of_no_server(line));
        let numbers =
            lines.take(MAX_PORTS).flat_map(|line| line.split(|it: char| !it.is_ascii_digit()));
        numbers
            .filter_map(|number| number.parse().ok())
            .filter(|port| *port >= 1024)
            .take(MAX_PORTS)
    }

    pub fn tell_of_no_network(&self) -> bool {
        says!(
            &self.0,
            "network is unreachable|ENETUNREACH|failure in name resolution|EAI_AGAIN\
             |could not resolve host|UnknownHostException"
        )
    }
}

fn tells_of_a_file(line: &str) -> bool {
    says!(
        line,
        "no such ?file|permission denied|access ?denied|read-only file|not permitted|not ?found\
         |nonexistent|does not exist|not a git repository|resource busy|ENOENT|EACCES|EROFS\
         |(cannot|can't|could not|couldn't|unable to|failed to) (open|access|read|find|stat|load)"
    )
}

/// The words must stand apart, or a file such as `/opt/write.log` would count.
fn tells_of_writing(line: &str) -> bool {
    says!(
        line,
        r"read-only file|EROFS|(^|\s)(creat(e|ing)|writ(e|ing)|touch|mkdir|remove|move|tee|lock)[\s:]"
    )
}

/// What stands between quotes, between colons, or alone, if it has a slash. A line such as
/// `/bin/sh: 1: cannot open /x` starts with the program's own name, which is left out.
fn paths_in(line: &str) -> Vec<&str> {
    let rest = line.split_once(": ").map(|(_speaker, rest)| rest).filter(|rest| rest.contains('/'));
    let line = rest.unwrap_or(line);

    let in_quotes = line.split(['\'', '"', '`', '‘', '’']).skip(1);
    let between_colons = line.split(": ").flat_map(|field| field.split(" ("));
    let from_first_slash =
        between_colons.clone().filter_map(|field| field.get(field.find(" /")?..));
    let words =
        line.split([' ', '\t', '=', '(', ')', '[', ']', ',', ';', ':', '\'', '"', '`', '‘', '’']);

    let mut paths = Vec::new();
    for part in in_quotes.chain(between_colons).chain(from_first_slash).chain(words).map(str::trim)
    {
        // A part of a path that has a space in it is no path of its own.
        let is_known =
            paths.iter().any(|known: &&str| known.starts_with('/') && known.starts_with(part));
        if part.contains('/') && !is_known && paths.len() < MAX_PATHS_IN_A_LINE {
            paths.push(part);
        }
    }
    paths
}

fn tells_of_no_server(text: &str) -> bool {
    says!(text, "connection refused|ECONNREFUSED|(failed|unable|could not|can.t) (to )?connect")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::cat("cat: /o/key: No such file or directory", "/o/key", false)]
    #[case::spaces("cat: '/o/my key': Permission denied", "/o/my key", false)]
    #[case::dash("/bin/sh: 1: cannot open /o/my key: No such file", "/o/my key", false)]
    #[case::dash_writing("/bin/sh: 1: cannot create /o/new: Directory nonexistent", "/o/new", true)]
    #[case::touch("touch: cannot touch ‘/o/new’: Read-only file system", "/o/new", true)]
    #[case::python(
        "FileNotFoundError: [Errno 2] No such file or directory: '../key'",
        "../key",
        false
    )]
    #[case::node("Error: EACCES: permission denied, open '/o/write.log'", "/o/write.log", false)]
    #[case::go("open /o/key: no such file or directory", "/o/key", false)]
    #[case::java("java.io.FileNotFoundException: /o/key (Permission denied)", "/o/key", false)]
    #[case::coloured("\x1b[31mcat: /o/key\x1b[0m: Permission denied\r\n", "/o/key", false)]
    fn the_path_is_found(
        #[case] printed: &str,
        #[case] path: &str,
        #[case] is_about_writing: bool,
    ) {
        let complaints = Complaints::in_output(printed.as_bytes());
        let complaint = complaints.about_files().next().unwrap();

        assert!(complaint.paths.contains(&path), "{complaint:?}");
        assert!(!complaint.paths.contains(&"/bin/sh"));
        assert_eq!(complaint.is_about_writing, is_about_writing);
    }

    #[test]
    fn a_path_without_an_error_is_no_complaint() {
        assert_eq!(Complaints::in_output(b"using /o/key\nFAILED").about_files().next(), None);
    }
}
