//! Keeps the provider from becoming a way out: it can search, fetch and call MCP servers on a
//! request's behalf.

use serde_json::{Map, Value};

/// Tools that the CLI runs. An unknown kind is refused, since providers keep adding hosted ones.
const LOCAL_TOOLS: &[&str] = &[
    "custom",
    "function",
    "namespace",
    "local_shell",
    "apply_patch",
    "tool_search",
    "bash_",
    "text_editor_",
    "memory_",
];
/// A tool's schema and a call's arguments are the CLI's data; the provider acts on neither.
const OPAQUE: &[&str] = &["input_schema", "parameters", "schema", "output_schema"];

/// Parsed, a value takes far more memory than its text. A message has about ten.
const MAX_VALUES: usize = 250_000;

/// Returns the body to forward: what was checked, so that no duplicate key can read differently.
pub fn vet(body: &[u8]) -> Result<Vec<u8>, &'static str> {
    if count_values(body) > MAX_VALUES {
        return Err("the body has over 250,000 JSON values");
    }
    let not_json = |_| "the body is not a JSON object";
    let request: Map<String, Value> = serde_json::from_slice(body).map_err(not_json)?;
    if reaches_out(&request) {
        return Err("the node's broker refuses tools and URLs that the provider would fetch");
    }
    serde_json::to_vec(&request).map_err(not_json)
}

/// About as many as a parser would build, counted without building them.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' | b',' if !in_string => count += 1,
            _ => (),
        }
    }
    count
}

fn reaches_out(object: &Map<String, Value>) -> bool {
    let kind = object.get("type").and_then(Value::as_str);
    let is_hosted = |tool: &Value| match tool.get("type").and_then(Value::as_str) {
        Some(kind) => !LOCAL_TOOLS.iter().any(|local| kind.starts_with(local)),
        None => false,
    };
    object.iter().any(|(key, value)| match (key.as_str(), value) {
        (_, Value::Null) => false,
        (key, _) if OPAQUE.contains(&key) || (key == "input" && kind == Some("tool_use")) => false,
        ("mcp_servers" | "container" | "web_search_options" | "server_url", _) => true,
        ("url" | "image_url" | "file_url", Value::String(url)) => !url.starts_with("data:"),
        ("tools", Value::Array(tools)) if tools.iter().any(is_hosted) => true,
        _ => holds_a_way_out(value),
    })
}

// Recursion is bounded: the parser refuses more than 128 levels.
fn holds_a_way_out(value: &Value) -> bool {
    match value {
        Value::Object(object) => reaches_out(object),
        Value::Array(items) => items.iter().any(holds_a_way_out),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case(r#"{"tools":[{"name":"Bash","input_schema":{"url":"x"}}]}"#, true)]
    #[case(r#"{"messages":[{"content":[{"type":"tool_use","input":{"url":"x"}}]}]}"#, true)]
    #[case(r#"{"input":[{"type":"input_image","image_url":"data:image/png;base64,"}]}"#, true)]
    #[case(r#"{"tools":[{"type":"web_search_20250305"}]}"#, false)]
    #[case(r#"{"input":[{"type":"additional_tools","tools":[{"type":"mcp"}]}]}"#, false)]
    #[case(r#"{"mcp_servers":[]}"#, false)]
    #[case(r#"{"messages":[{"source":{"type":"url","url":"https://a.example"}}]}"#, false)]
    #[case("[]", false)]
    fn forwards(#[case] body: &str, #[case] expected: bool) {
        assert_eq!(super::vet(body.as_bytes()).is_ok(), expected);
    }

    #[test]
    fn values_are_limited_and_text_is_not() {
        let many = "[0],".repeat(super::MAX_VALUES / 2);
        assert!(super::vet(format!(r#"{{"a":"\\","b":[{many}0]}}"#).as_bytes()).is_err());
        assert!(super::vet(format!(r#"{{"a":"\"{many}"}}"#).as_bytes()).is_ok());
    }

    #[test]
    fn a_shadowed_key_is_not_forwarded() {
        let vetted = super::vet(br#"{"tools":[{"type":"web_search"}],"tools":[]}"#);
        assert_eq!(vetted.unwrap(), br#"{"tools":[]}"#);
    }
}
