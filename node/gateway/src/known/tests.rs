use rstest::rstest;
use serde_json::{Value, json};

use super::{MAX_VALUES, vet};

const MESSAGES: &str = "/v1/messages";
const RESPONSES: &str = "/responses";

fn vetted(route: &str, request: &Value) -> Result<(Value, Vec<String>), String> {
    let vetted = vet(route, request.to_string().as_bytes())?;
    Ok((serde_json::from_slice(&vetted.body).unwrap(), Vec::from_iter(vetted.left_out)))
}

fn in_a_message(block: Value) -> Value {
    json!({"messages": [{"role": "user", "content": [block]}]})
}

fn as_input(item: Value) -> Value {
    json!({"input": [item], "store": false})
}

fn adding(tool: Value) -> Value {
    json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}})
}

fn web_fetch() -> Value {
    json!({"type": "web_fetch_20250910", "name": "web_fetch"})
}

#[rstest]
#[case(MESSAGES, json!({"tools": [{"name": "Bash", "input_schema": {"url": "x"}}]}))]
#[case(MESSAGES, in_a_message(json!({"type": "tool_use", "input": {"file_id": "x"}})))]
#[case(MESSAGES, in_a_message(adding(json!({"name": "ping", "input_schema": {}}))))]
#[case(RESPONSES, json!({"metadata": {"url": "x"}, "background": false, "prompt": null, "store": false}))]
#[case(RESPONSES, as_input(json!({"content": [{"type": "input_image", "image_url": "data:,"}]})))]
#[case(RESPONSES, as_input(json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "x"})))]
fn what_is_known_passes_whole(#[case] route: &str, #[case] request: Value) {
    assert_eq!(vetted(route, &request), Ok((request, Vec::new())));
}

#[rstest]
#[case(MESSAGES, json!({"tools": [web_fetch()]}), "the type `web_fetch_20250910` in tools")]
#[case(MESSAGES, in_a_message(adding(web_fetch())), "in messages.content.tool.definition")]
#[case(
    MESSAGES,
    in_a_message(json!({"type": "compaction", "tool_changes": [adding(web_fetch())]})),
    "in messages.content.tool_changes.tool.definition"
)]
#[case(MESSAGES, in_a_message(json!({"type": "image", "source": {"type": "url"}})), "`url`")]
#[case(MESSAGES, in_a_message(json!({"type": "image", "source": "https://a.example"})), "source")]
#[case(MESSAGES, in_a_message(json!({"type": "novel"})), "the type `novel`")]
#[case(MESSAGES, json!({"tools": [{"type": ["web_search"]}]}), "tools.type")]
#[case(MESSAGES, json!({"model": {"url": "x"}}), "such a value for model")]
#[case(MESSAGES, json!({"mcp_servers": []}), "the field mcp_servers")]
#[case(MESSAGES, json!([]), "not a JSON object")]
#[case(RESPONSES, json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}), "`mcp`")]
#[case(RESPONSES, as_input(json!({"id": "msg_1"})), "the field input.id")]
#[case(
    RESPONSES,
    as_input(json!({"content": [{"type": "input_audio", "audio_url": "https://a.example"}]})),
    "audio_url"
)]
fn a_refusal_names_its_cause(#[case] route: &str, #[case] request: Value, #[case] cause: &str) {
    let refusal = vetted(route, &request).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn an_unknown_field_is_left_out_and_named() {
    let request = in_a_message(json!({"type": "text", "text": "hi", "novel": {"url": "x"}}));
    let expected = in_a_message(json!({"type": "text", "text": "hi"}));
    assert_eq!(vetted(MESSAGES, &request), Ok((expected, vec!["messages.content.novel".into()])));
}

#[test]
fn plain_reasoning_passes_without_an_id_to_look_up() {
    let summary = json!([{"type": "summary_text", "text": "First the tests."}]);
    let request = as_input(json!({"type": "reasoning", "id": "rs_1", "summary": summary}));
    let expected = as_input(json!({"type": "reasoning", "summary": summary}));
    assert_eq!(vetted(RESPONSES, &request), Ok((expected, Vec::new())));
}

#[test]
fn values_are_limited_and_text_is_not() {
    let many = "[0],".repeat(MAX_VALUES / 2);
    assert!(vet(MESSAGES, format!(r#"{{"a":"\\","b":[{many}0]}}"#).as_bytes()).is_err());
    assert!(vet(MESSAGES, format!(r#"{{"a":"\"{many}"}}"#).as_bytes()).is_ok());
}

#[test]
fn no_response_is_stored() {
    assert_eq!(vet(RESPONSES, b"{}").unwrap().body, br#"{"store":false}"#);
    assert_eq!(vet(MESSAGES, b"{}").unwrap().body, b"{}");
}

#[test]
fn a_shadowed_key_is_not_forwarded() {
    let vetted = vet(MESSAGES, br#"{"tools":[{"type":"web_search"}],"tools":[]}"#);
    assert_eq!(vetted.unwrap().body, br#"{"tools":[]}"#);
}
