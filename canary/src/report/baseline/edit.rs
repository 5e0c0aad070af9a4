//! Changes a baseline's entries, and nothing else that a person wrote in it.

use anyhow::Result;
use toml_edit::{ArrayOfTables, DocumentMut, Item, RawString, Table, value};

use super::Failure;
use crate::catalogue::Source;

const KEY: &str = "failure";

/// The text `before`, with just these `failures`.
pub(super) fn rewritten(before: &str, failures: &[Failure]) -> Result<String> {
    let mut document: DocumentMut = Source::new("", before).text.parse()?;
    let old = document.remove(KEY).and_then(|item| item.into_array_of_tables().ok());

    let mut unwritten: Vec<_> = failures.iter().collect();
    let (mut tables, mut loose_comments) = (ArrayOfTables::new(), String::new());
    for mut table in old.unwrap_or_default() {
        let above = table.decor().prefix().and_then(RawString::as_str).unwrap_or("").to_owned();
        if let Some(index) = unwritten.iter().position(|failure| is_about(&table, failure)) {
            fill(&mut table, unwritten.remove(index));
            table.decor_mut().set_prefix(std::mem::take(&mut loose_comments) + &above);
            tables.push(table);
        } else if let Some(loose) = before_the_last_blank_line(&above) {
            // A comment that a blank line sets apart is not about this entry alone.
            loose_comments += &format!("{loose}\n");
        }
    }

    loose_comments += document.trailing().as_str().unwrap_or("");
    for failure in unwritten {
        let mut table = Table::new();
        fill(&mut table, failure);
        table.decor_mut().set_prefix(std::mem::take(&mut loose_comments) + "\n");
        tables.push(table);
    }
    document.set_trailing(loose_comments);
    if before.trim().is_empty() {
        document["version"] = value(1);
    }
    document[KEY] = Item::ArrayOfTables(tables);

    let text = document.to_string();
    Ok(if before.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
}

fn before_the_last_blank_line(comments: &str) -> Option<String> {
    let lines: Vec<_> = comments.lines().collect();
    let blank = lines.iter().rposition(|line| line.trim().is_empty()).filter(|at| *at > 0)?;
    Some(lines[..blank].join("\n"))
}

/// An entry for every system may since have been narrowed to one.
fn is_about(table: &Table, failure: &Failure) -> bool {
    let text = |key| table.get(key).and_then(Item::as_str);
    let is_its_os =
        |os: &str| failure.os.is_some_and(|its| its.to_string().eq_ignore_ascii_case(os));
    text("case") == Some(&failure.case) && text("os").is_none_or(is_its_os)
}

/// Writes only what `table` lacks, so that a value keeps its quotes and its comment.
fn fill(table: &mut Table, failure: &Failure) {
    let Failure { case, os, reason } = failure;
    let fields = [
        ("case", Some(case.clone())),
        ("os", os.map(|os| os.to_string())),
        ("reason", Some(reason.clone())),
    ];
    for (key, text) in fields {
        let is_blank = table.get(key).and_then(Item::as_str).is_none_or(|it| it.trim().is_empty());
        if let Some(text) = text.filter(|_| is_blank) {
            table[key] = value(text);
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const A: &str = "# About a.\n[[failure]]\ncase = 'a' # since March\nreason = 'Soon.'\n";
    const B: &str = "\n[[failure]]\ncase = \"b\"\nreason = \"New.\"\n";

    #[rstest]
    #[case::unchanged(format!("# Ours.\n\n{A}# End.\n"), "a", format!("# Ours.\n\n{A}# End.\n"))]
    #[case::added(format!("version = 1\n\n{A}"), "ab", format!("version = 1\n\n{A}{B}"))]
    #[case::replaced(format!("# Ours.\n\n{A}"), "b", format!("# Ours.\n{B}"))]
    #[case::emptied(format!("# Ours.\n\n{A}"), "", "# Ours.\n".into())]
    #[case::a_space_on_the_blank_line(format!("# Ours.\n \n{A}"), "", "# Ours.\n".into())]
    #[case::only_a_comment("# Ours.\n".into(), "b", format!("# Ours.\n{B}"))]
    #[case::new(String::new(), "b", format!("version = 1\n{B}"))]
    #[case::windows(format!("\u{feff}{A}").replace('\n', "\r\n"), "a", A.replace('\n', "\r\n"))]
    fn comments_stay(#[case] before: String, #[case] cases: &str, #[case] expected: String) {
        let failure = |case: char| Failure { case: case.into(), os: None, reason: "New.".into() };
        let failures: Vec<_> = cases.chars().map(failure).collect();
        assert_eq!(rewritten(&before, &failures).unwrap(), expected);
    }
}
