//! Decides which values are credentials, replaces them by stand-ins, masks them in text, and finds
//! them in files. The crate knows nothing of jobs.
//!
//! The [`rule`] says which parts of a value are credentials, and a [`Delivery`] gives a program a
//! stand-in for each. For a program that has a real value, a [`Redactor`] is the second line:
//! `spellings` lists the ways to write the value, and `matcher` finds those in a text.
//!
//! # What it guarantees
//!
//! - With [`StandIns`], a delivery passes on a value as it is only if the owner's [`Rulings`] say
//!   so, the value is public, or it is plainly a setting by both name and form.
//! - [`Masked`] text holds no listed spelling of a known value, and nothing that a terminal would
//!   hide or act on. Only a redactor makes it.
//! - [`Clean`] text is also safe to show on a forge: it loads no image, mentions nobody, gives no
//!   bot a command and turns no CI off. It stays so when it is cut.
//! - A [`Scanner`] finds a known credential in a stream, however that is cut into chunks.
//!
//! A program that holds a secret can always invent a spelling that is not listed.
//!
//! Nothing here can fail, so the crate has no error type.

/// A `LazyLock` of the pattern that its arguments make together.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {
        std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($part),+)).expect("a literal pattern")
        })
    };
}

mod delivery;
mod dictionary;
mod dumps;
mod env_file;
mod escapes;
mod fragments;
pub mod hidden;
mod inert;
mod matcher;
mod redactor;
pub mod rule;
mod rulings;
mod scanner;
mod sealed;
mod sieve;
mod spellings;
mod squeezed;
mod stand_ins;
mod text;
mod unquoted;
mod url_passwords;

pub use delivery::{DeliveredFile, Delivery, Known, Record, variables_in};
pub use inert::with_ci_left_on;
pub use redactor::{MIN_LENGTH, Redactor};
pub use rulings::{Rulings, Sensitivity};
pub use scanner::Scanner;
pub use stand_ins::StandIns;
pub use text::{Clean, Masked};
pub use url_passwords::url_passwords;
