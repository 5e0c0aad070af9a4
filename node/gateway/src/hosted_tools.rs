//! Keeps a run from using the provider to bypass the egress rules or to get into the owner's
//! account. On a request's behalf, a provider can search, fetch, call MCP servers, and read or add
//! to what the account has stored.
//!
//! Only the fields that Anthropic's Messages API or OpenAI's Responses API acts on are inspected. A
//! schema, a call's arguments and metadata are the CLI's own data, whatever their keys are called.

use serde_json::{Map, Value};

/// The kinds of tool that the CLI itself runs, as prefixes. An unknown kind is refused, since
/// providers keep adding hosted ones.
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

/// The request fields that make the provider call out, use stored state, or keep working after it
/// has answered.
const REFUSED_FIELDS: &[&str] = &[
    "mcp_servers",
    "container",
    "web_search_options",
    "prompt",
    "previous_response_id",
    "conversation",
    "background",
];
/// The fields of a request that hold parts: messages, input items or content blocks.
const LISTS_OF_A_REQUEST: &[&str] = &["system", "messages", "instructions", "input"];
/// The fields of a part that hold further parts. A call's `input` is not one of them.
const LISTS_OF_A_PART: &[&str] = &["content", "output"];
/// The fields of a part that name something for the provider to fetch, unless they hold the data.
const URL_FIELDS: &[&str] =
    &["url", "image_url", "file_url", "audio_url", "video_url", "server_url"];
const STORED_FIELDS: &[&str] = &["file_id", "file_ids", "container_id"];
/// The kinds of an image's or a document's `source` that hold the data itself, not a reference to
/// it.
const INLINE_SOURCES: &[&str] = &["base64", "text", "content"];

type Object = Map<String, Value>;

/// The most JSON values in one request. Once parsed, a value takes far more memory than its text.
/// One message of a conversation has about ten.
const MAX_VALUES: usize = 250_000;

/// Checks a request to a model at `route`, and returns the body to forward.
///
/// The forwarded body is serialised again from what was checked. The original could hold a
/// duplicate key, and the provider might read the value that the check did not. OpenAI stores a
/// response unless it is told not to, so the body tells it not to.
pub fn vet(route: &str, body: &[u8]) -> Result<Vec<u8>, &'static str> {
    const NOT_AN_OBJECT: &str = "the body is not a JSON object";

    if count_values(body) > MAX_VALUES {
        return Err("the body has over 250,000 JSON values");
    }
    let mut request: Object = serde_json::from_slice(body).map_err(|_| NOT_AN_OBJECT)?;
    if request_reaches_out(&request) {
        return Err("the node's broker refuses hosted tools, URLs to fetch, and stored state");
    }
    if route.split('?').next() == Some("/responses") || request.contains_key("store") {
        request.insert("store".into(), false.into());
    }
    serde_json::to_vec(&request).map_err(|_| NOT_AN_OBJECT)
}

/// Estimates how many values a JSON parser would build, without building them.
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

fn request_reaches_out(request: &Object) -> bool {
    given(request, REFUSED_FIELDS).any(|value| *value != false)
        || given(request, &["tools"]).any(has_a_hosted_tool)
        || given(request, LISTS_OF_A_REQUEST).flat_map(objects).any(part_reaches_out)
}

/// The recursion is bounded, because the parser refuses more than 128 levels.
fn part_reaches_out(part: &Object) -> bool {
    // OpenAI also fetches a stored item when a part gives its id without its content.
    let lacks = |field| given(part, &[field]).next().is_none();
    let is_a_reference = match kind_of(part) {
        Some("item_reference" | "image_generation_call") => true,
        Some("reasoning") => !lacks("id") && lacks("encrypted_content"),
        None => part.contains_key("id") && lacks("role"),
        Some(_) => false,
    };
    let is_remote = |url: &Value| !url.as_str().is_some_and(|url| url.starts_with("data:"));
    let is_elsewhere = |source: &Object| {
        !kind_of(source).is_some_and(|kind| INLINE_SOURCES.contains(&kind))
            || part_reaches_out(source)
    };

    is_a_reference
        || given(part, STORED_FIELDS).next().is_some()
        || given(part, URL_FIELDS).any(is_remote)
        || given(part, &["source"]).flat_map(objects).any(is_elsewhere)
        || given(part, &["tools"]).any(has_a_hosted_tool)
        || given(part, LISTS_OF_A_PART).flat_map(objects).any(part_reaches_out)
}

/// A tool without a kind is one that the CLI defines and runs. A namespace holds more tools.
fn has_a_hosted_tool(tools: &Value) -> bool {
    let is_local = |kind: &Value| {
        kind.as_str().is_some_and(|kind| LOCAL_TOOLS.iter().any(|local| kind.starts_with(local)))
    };
    objects(tools).any(|tool| {
        !given(tool, &["type"]).all(is_local) || given(tool, &["tools"]).any(has_a_hosted_tool)
    })
}

/// The values of those of `fields` that are there and not null.
fn given<'a>(object: &'a Object, fields: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    fields.iter().filter_map(|field| object.get(*field)).filter(|value| !value.is_null())
}

/// The objects in `value`, which may be a list of objects or a single one.
fn objects(value: &Value) -> impl Iterator<Item = &Object> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_object)
}

fn kind_of(part: &Object) -> Option<&str> {
    part.get("type")?.as_str()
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
    #[case(r#"{"metadata":{"url":"x","file_id":"y"},"background":false,"prompt":null}"#, true)]
    #[case(
        r#"{"messages":[{"content":[{"type":"search_result","source":"https://a.example"}]}]}"#,
        true
    )]
    #[case(r#"{"text":{"format":{"schema":{"tools":[{"type":"x"}]}}}}"#, true)]
    #[case(
        r#"{"type":"tool_use","input":[{"type":"input_image","image_url":"https://a.example"}]}"#,
        false
    )]
    #[case(r#"{"input":[{"type":"function_call_output","output":[{"file_url":"x"}]}]}"#, false)]
    #[case(r#"{"input":[{"content":[{"image_url":{"url":"x"}}]}]}"#, false)]
    #[case(r#"{"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}"#, false)]
    #[case(
        r#"{"system":[{"source":{"type":"content","content":[{"source":{"type":"file"}}]}}]}"#,
        false
    )]
    #[case("[]", false)]
    fn forwards(#[case] body: &str, #[case] expected: bool) {
        assert_eq!(super::vet("/v1/messages", body.as_bytes()).is_ok(), expected);
    }

    #[test]
    fn values_are_limited_and_text_is_not() {
        let many = "[0],".repeat(super::MAX_VALUES / 2);
        assert!(
            super::vet("/v1/messages", format!(r#"{{"a":"\\","b":[{many}0]}}"#).as_bytes())
                .is_err()
        );
        assert!(super::vet("/v1/messages", format!(r#"{{"a":"\"{many}"}}"#).as_bytes()).is_ok());
    }

    #[test]
    fn no_response_is_stored() {
        assert_eq!(super::vet("/responses", b"{}").unwrap(), br#"{"store":false}"#);
        assert_eq!(super::vet("/v1/messages", b"{}").unwrap(), b"{}");
    }

    #[test]
    fn a_shadowed_key_is_not_forwarded() {
        let vetted = super::vet("/v1/messages", br#"{"tools":[{"type":"web_search"}],"tools":[]}"#);
        assert_eq!(vetted.unwrap(), br#"{"tools":[]}"#);
    }
}
