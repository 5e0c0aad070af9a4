//! Changes a file of settings, and leaves its comments and its layout as they were.

use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Each names its place by the keys that lead there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    Set(Vec<String>, Value),
    Remove(Vec<String>),
    /// Adds a text to a list.
    Add(Vec<String>, String),
    TakeOut(Vec<String>, String),
    /// For a file of any other format: the old text, and the new.
    Rewrite(String, String),
}

impl Edit {
    pub fn set(keys: &[&str], value: impl Into<Value>) -> Self {
        Self::Set(owned(keys), value.into())
    }

    pub fn remove(keys: &[&str]) -> Self {
        Self::Remove(owned(keys))
    }
}

pub(super) fn owned(keys: &[&str]) -> Vec<String> {
    keys.iter().map(ToString::to_string).collect()
}

/// The value of a JSON or TOML file, by its ending. The JSON may have comments.
pub(crate) fn parsed(text: &str, path: &Path) -> Result<Value> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    match path.extension().and_then(|ending| ending.to_str()) {
        Some("toml") => Ok(toml::from_str(text)?),
        Some("json" | "jsonc") => {
            Ok(CstRootNode::parse(text, &Default::default())?.to_serde_value().unwrap_or_default())
        }
        _ => Ok(Value::Null),
    }
}

pub(crate) fn edited(text: &str, is_toml: bool, edits: &[Edit]) -> Result<String> {
    let (mark, mut text) = match text.strip_prefix(BYTE_ORDER_MARK) {
        Some(rest) => (BYTE_ORDER_MARK.to_string(), rest.to_owned()),
        None => (String::new(), text.to_owned()),
    };
    for edit in edits {
        text = match edit {
            Edit::Rewrite(old, new) => text.replace(old, new),
            Edit::Set(keys, _)
            | Edit::Remove(keys)
            | Edit::Add(keys, _)
            | Edit::TakeOut(keys, _) => {
                let (key, tables) = keys.split_last().context("an edit needs a key")?;
                if is_toml {
                    in_toml(&text, tables, key, edit)?
                } else {
                    in_json(&text, tables, key, edit)?
                }
            }
        };
    }
    Ok(mark + &text)
}

fn in_json(text: &str, tables: &[String], key: &str, edit: &Edit) -> Result<String> {
    let root = CstRootNode::parse(text, &Default::default())?;
    let table =
        tables.iter().fold(root.object_value_or_set(), |table, key| table.object_value_or_set(key));
    match (edit, table.get(key)) {
        (Edit::Set(_, value), Some(old)) => old.set_value(for_json(value)),
        (Edit::Set(_, value), None) => _ = table.append(key, for_json(value)),
        (Edit::Remove(_), Some(old)) => old.remove(),
        (Edit::Add(_, text), _) => _ = table.array_value_or_set(key).append(text.as_str().into()),
        (Edit::TakeOut(_, text), _) => {
            let elements = table.array_value(key).map(|list| list.elements()).unwrap_or_default();
            let meant =
                elements.into_iter().filter(|it| it.to_serde_value().is_some_and(|it| it == *text));
            meant.for_each(|element| element.remove());
        }
        _ => (),
    }
    Ok(root.to_string())
}

fn for_json(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(values) => CstInputValue::Array(values.iter().map(for_json).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, it)| (key.clone(), for_json(it))).collect(),
        ),
    }
}

fn in_toml(text: &str, tables: &[String], key: &str, edit: &Edit) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in tables {
        let mut new = toml_edit::Table::new();
        new.set_implicit(true);
        let inner = table.entry(name).or_insert(Item::Table(new)).as_table_like_mut();
        table = inner.with_context(|| format!("`{name}` is no table"))?;
    }
    match edit {
        Edit::Set(_, value) => {
            let mut value: toml_edit::Value = toml::Value::try_from(value)?.to_string().parse()?;
            let item = table.entry(key).or_insert(Item::None);
            item.as_value().iter().for_each(|old| value.decor_mut().clone_from(old.decor()));
            *item = value.into();
        }
        Edit::Remove(_) => _ = table.remove(key),
        Edit::Add(_, text) | Edit::TakeOut(_, text) => {
            let list = table.entry(key).or_insert(toml_edit::Array::new().into()).as_array_mut();
            let list = list.with_context(|| format!("`{key}` is no list"))?;
            list.retain(|it| it.as_str() != Some(text));
            list.extend(matches!(edit, Edit::Add(..)).then_some(text));
        }
        Edit::Rewrite(..) => (),
    }
    // The parser turns each CRLF into LF.
    let edited = document.to_string().replace("\r\n", "\n");
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "\u{feff}{\r\n  // why\r\n  \"a\": {\"on\": false, \"list\": [\"x\", \"y\"]}\r\n}\r\n",
        "a.json"
    )]
    #[case("\u{feff}# why\r\n[a]\r\non = false # and why\r\nlist = ['x', 'y']\r\n", "a.toml")]
    fn comments_and_line_endings_stay(#[case] text: &str, #[case] name: &str) {
        let list = owned(&["a", "list"]);
        let edits = [
            Edit::set(&["a", "on"], true),
            Edit::set(&["b", "c", "~"], "deny"),
            Edit::TakeOut(list.clone(), "x".into()),
            Edit::Add(list, "z".into()),
        ];
        let new = edited(text, name.ends_with("toml"), &edits).unwrap();
        let expected =
            serde_json::json!({"a": {"on": true, "list": ["y", "z"]}, "b": {"c": {"~": "deny"}}});
        assert_eq!(parsed(&new, name.as_ref()).unwrap(), expected);
        assert_eq!(new.matches("why").count(), text.matches("why").count());
        assert!(
            new.starts_with(BYTE_ORDER_MARK) && !new.replace("\r\n", "").contains('\n'),
            "{new:?}"
        );
    }
}
