//! Decides which values are credentials, masks them in text, and finds them in files. The crate
//! knows nothing of jobs.
//!
//! A [`Redactor`] learns each value as it arrives. [`values`] decides which parts of a variable or
//! an env file are worth hiding, `spellings` lists the ways to write each, and `matcher` finds those
//! in a text.
//!
//! # What it guarantees
//!
//! - [`Masked`] text holds no listed spelling of a known value, and nothing that a terminal would
//!   hide or act on. Only a redactor makes it.
//! - [`Clean`] text is also safe to show on a forge: it loads no image, mentions nobody, gives no
//!   bot a command and turns no CI off. It stays so when it is cut.
//! - A [`Scanner`] finds a known credential in a stream, however that is cut into chunks.
//!
//! A program that holds a secret can always invent a spelling that is not listed.
//!
//! Nothing here can fail, so the crate has no error type.

mod dictionary;
mod dumps;
mod escapes;
pub mod hidden;
mod inert;
mod matcher;
mod redactor;
mod rulings;
mod scanner;
mod sieve;
mod spellings;
mod squeezed;
mod text;
mod unquoted;
pub mod values;

pub use inert::with_ci_left_on;
pub use redactor::Redactor;
pub use rulings::Rulings;
pub use scanner::Scanner;
pub use text::{Clean, Masked};
