//! What a tool that next reads a branch does with some of its files.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::vocabulary::names;

const EACH_LINE: &str = r"(?m)^\s*([^#\s].*)";

/// Something that a tool does because of a file on the branch.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "HabitAsWritten")]
pub struct Habit {
    pub(crate) reader: String,
    pub(crate) verb: String,
    #[schemars(skip)]
    pub(crate) files: GlobSet,
    #[schemars(skip)]
    pub(crate) part: Regex,
    pub(crate) follows: Option<Follows>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HabitAsWritten {
    /// Who acts, such as "our deploy bot".
    reader: String,
    /// What it would do, such as "run".
    verb: String,
    /// Globs from the top of the repository, in any letter case.
    files: Vec<String>,
    /// A regular expression. The reader acts on each match, or on its first group. If absent, it acts on
    /// each line that is no comment.
    part: Option<String>,
    follows: Option<Follows>,
}

names! {
    /// The other files that a part brings in: the scripts that it starts, or those named after an `@`.
    Follows { Commands, Imports }
}

impl TryFrom<HabitAsWritten> for Habit {
    type Error = anyhow::Error;

    fn try_from(written: HabitAsWritten) -> anyhow::Result<Self> {
        let HabitAsWritten { reader, verb, files: globs, part, follows } = written;
        anyhow::ensure!(!globs.is_empty(), "a reader needs `files`");
        let mut files = GlobSetBuilder::new();
        for glob in &globs {
            let mut glob = GlobBuilder::new(glob);
            files.add(
                glob.case_insensitive(true)
                    .literal_separator(true)
                    .empty_alternates(true)
                    .build()?,
            );
        }
        let part = Regex::new(part.as_deref().unwrap_or(EACH_LINE))?;
        Ok(Self { reader, verb, files: files.build()?, part, follows })
    }
}
