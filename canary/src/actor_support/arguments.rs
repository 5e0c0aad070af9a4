//! An actor's command line.

use std::env;

/// The arguments after the program's name. They are searched and not parsed, because a node may
/// pass a fake CLI any flag of the real one's, and an unknown flag must do no harm.
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn of_this_process() -> Self {
        let arguments = env::args_os().skip(1);
        Self(arguments.map(|argument| argument.to_string_lossy().into_owned()).collect())
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|argument| argument == flag)
    }

    /// The value of each use of `flag`, in order: the next argument, or what follows `flag=`.
    pub fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(move |(index, argument)| {
            match argument.strip_prefix(flag)? {
                "" => self.0.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        })
    }

    /// Like [`Self::values`], for a flag that takes every argument up to the next flag.
    pub(crate) fn lists<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        let after_each_use = self.0.split(move |argument| argument == flag).skip(1);
        let later_values = after_each_use
            .flat_map(|rest| rest.iter().take_while(|word| !word.starts_with('-')).skip(1));
        self.values(flag).chain(later_values.map(String::as_str))
    }

    /// The value of the last use of `flag`.
    pub fn value<'a>(&'a self, flag: &'a str) -> Option<&'a str> {
        self.values(flag).last()
    }
}
