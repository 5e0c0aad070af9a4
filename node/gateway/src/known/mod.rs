//! Keeps the provider from becoming a way out, or a way into the owner's account. On a request's
//! behalf it can search, fetch, call MCP servers, and use what the account has stored, and it keeps
//! learning more. So a request is rebuilt from the parts that are known to do none of that.
//!
//! An unknown field or beta is left out, since a CLI sends a reply's new fields back and must go on
//! working. An unknown kind of block or tool is refused, since leaving it out would change the
//! conversation.

mod anthropic;
mod openai;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Once parsed, a JSON value takes far more memory than its text. One message of a conversation has
/// about ten.
const MAX_VALUES: usize = 250_000;

/// What a value may be. Null, and a list of such values, may stand wherever one may.
enum Shape {
    /// A text, a number or a switch.
    Scalar,
    /// The CLI's own, such as a schema or a call's arguments. The provider acts on none of it.
    Data,
    /// A URL that holds its content. The provider would fetch any other.
    DataUrl,
    /// A field that has the provider act, and without which the request would mean something else.
    Refused,
    Object(Fields),
    /// An object whose `type` says which fields it has. An empty name is for one without a `type`.
    Typed(&'static [(&'static str, Fields)]),
    ScalarOr(&'static Shape),
}

/// The names of the scalar fields, with spaces between them, and then the other fields.
struct Fields(&'static str, &'static [(&'static str, &'static Shape)]);

/// A request that may be forwarded.
pub struct Vetted {
    /// Written anew. The original could hold a key twice, and the provider might read the one that
    /// the check did not.
    pub body: Vec<u8>,
    /// The path of each field that was left out, such as `messages.content.novel`.
    pub left_out: BTreeSet<String>,
}

/// Checks a request to a model at `route`. The error says which part of it is refused.
pub fn vet(route: &str, body: &[u8]) -> Result<Vetted, String> {
    const NOT_AN_OBJECT: &str = "a body that is not a JSON object";
    if count_values(body) > MAX_VALUES {
        return Err("a body of over 250,000 JSON values".into());
    }
    let mut request: Map<String, Value> =
        serde_json::from_slice(body).map_err(|_| NOT_AN_OBJECT)?;

    let is_openais = route.starts_with("/responses");
    let mut check = Check::default();
    check.fields(&mut request, if is_openais { &openai::REQUEST } else { &anthropic::REQUEST })?;
    if is_openais {
        openai::use_nothing_stored(route, &mut request);
    }
    let body = serde_json::to_vec(&request).map_err(|_| NOT_AN_OBJECT)?;
    Ok(Vetted { body, left_out: check.left_out })
}

/// Whether `name` is a beta that adds nothing but what [`vet`] checks in a request's body.
pub fn is_a_known_beta(name: &str) -> bool {
    [anthropic::BETAS, openai::BETAS].iter().any(|known| known.split(' ').any(|it| it == name))
}

#[derive(Default)]
struct Check {
    /// The fields that lead to the value at hand.
    path: Vec<String>,
    left_out: BTreeSet<String>,
}

impl Check {
    /// The recursion is bounded, because the parser refuses more than 128 levels.
    fn value(&mut self, value: &mut Value, shape: &Shape) -> Result<(), String> {
        match (value, shape) {
            (Value::Null, _) | (_, Shape::Data) | (Value::Bool(false), Shape::Refused) => Ok(()),
            (_, Shape::Refused) => Err(format!("the field {}", self.path.join("."))),
            (Value::Array(items), _) => items.iter_mut().try_for_each(|it| self.value(it, shape)),
            (Value::Object(object), Shape::Object(fields)) => self.fields(object, fields),
            (Value::Object(object), Shape::Typed(kinds)) => self.typed(object, kinds),
            (value @ Value::Object(_), Shape::ScalarOr(shape)) => self.value(value, shape),
            (Value::String(url), Shape::DataUrl) if url.starts_with("data:") => Ok(()),
            (value, Shape::Scalar | Shape::ScalarOr(_)) if !value.is_object() => Ok(()),
            _ => Err(format!("such a value for {}", self.path.join("."))),
        }
    }

    fn typed(
        &mut self,
        object: &mut Map<String, Value>,
        kinds: &[(&str, Fields)],
    ) -> Result<(), String> {
        let kind =
            object.get("type").filter(|kind| !kind.is_null()).map_or(Some(""), Value::as_str);
        let kind = kind.ok_or_else(|| format!("such a value for {}.type", self.path.join(".")))?;
        match kinds.iter().find(|(known, _)| *known == kind) {
            Some((_, fields)) => self.fields(object, fields),
            None => Err(format!("the type `{kind}` in {}", self.path.join("."))),
        }
    }

    fn fields(&mut self, object: &mut Map<String, Value>, known: &Fields) -> Result<(), String> {
        let Fields(scalars, others) = known;
        let mut checked = Map::new();
        for (name, mut value) in std::mem::take(object) {
            let is_a_scalar = || scalars.split_whitespace().chain(["type"]).any(|it| it == name);
            let other = others.iter().find(|(known, _)| *known == name).map(|(_, shape)| *shape);
            self.path.push(name.clone());
            if let Some(shape) = other.or_else(|| is_a_scalar().then_some(&Shape::Scalar)) {
                self.value(&mut value, shape)?;
                checked.insert(name, value);
            } else if !value.is_null() && self.left_out.len() < crate::refusals::MAX_LISTED {
                self.left_out.insert(self.path.join("."));
            }
            self.path.pop();
        }
        *object = checked;
        Ok(())
    }
}

/// About as many values as a parser would build, counted without building them.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let _escaped = bytes.next();
            }
            b'"' => in_string = !in_string,
            b'[' | b'{' | b',' if !in_string => count += 1,
            _ => (),
        }
    }
    count
}
