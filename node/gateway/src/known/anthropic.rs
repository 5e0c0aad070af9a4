//! The part of Anthropic's Messages API that Claude Code uses.

use super::{
    Fields,
    Shape::{self, Data, Object, Refused, ScalarOr, Typed},
};

pub(super) const BETAS: &str = "advanced-tool-use-2025-11-20 afk-mode-2026-01-31 \
    auto-mode-classifier-2026-07-16 claude-code-20250219 claude-code-side-query-2026-09-29 \
    context-1m-2025-08-07 context-management-2025-06-27 dangerous-tool-use-2026-09-03 \
    dangerous-tool-use-2026-10-15 dangerous-tool-use-classifier-tool-calls-2026-11-23 \
    effort-2025-11-24 evaluate-safeguards-2026-11-21 extended-cache-ttl-2025-04-11 \
    fallback-credit-2026-06-01 fast-mode-2026-02-01 fine-grained-tool-streaming-2025-05-14 \
    inline-tools-2026-09-15 interleaved-thinking-2025-05-14 mid-conversation-system-2026-04-07 \
    mid-conversation-system-clear-at-2026-08-21 mid-conversation-tool-changes-2026-07-01 \
    oauth-2025-04-20 output-300k-2026-03-24 pdfs-2024-09-25 per-turn-control-2026-07-01 \
    prompt-caching-2024-07-31 prompt-caching-scope-2026-01-05 redact-thinking-2026-02-12 \
    server-side-fallback-2026-06-01 server-side-fallback-2026-07-01 structured-outputs-2025-12-15 \
    subagent-review-2026-11-17 task-budgets-2026-03-13 thinking-binding-controls-2026-08-01 \
    thinking-display-updates-2026-08-18 thinking-token-count-2026-05-13 timing-2026-09-09 \
    token-counting-2024-11-01 token-efficient-tools-2025-02-19";

pub(super) static REQUEST: Fields = Fields(
    "model max_tokens stream temperature top_k top_p stop_sequences speed service_tier inference_geo",
    &[
        ("system", &CONTENT),
        ("messages", &MESSAGE),
        ("tools", &TOOL),
        ("tool_choice", &Object(Fields("name disable_parallel_tool_use", &[]))),
        ("thinking", &THINKING),
        ("output_config", &OUTPUT),
        ("context_management", &Object(Fields("", &[("edits", &EDIT)]))),
        ("safeguards", &SAFEGUARD),
        ("fallbacks", &ScalarOr(&FALLBACK)),
        ("fallback_credit_token", &ScalarOr(&Object(Fields("token mode", &[])))),
        ("metadata", &Data),
        CACHE,
        ("mcp_servers", &Refused),
        ("container", &Refused),
    ],
);

const CACHE: (&str, &Shape) = ("cache_control", &Object(Fields("ttl scope", &[])));

static MESSAGE: Shape =
    Object(Fields("role clear_at", &[("content", &CONTENT), ("output_config", &OUTPUT)]));
static CONTENT: Shape = ScalarOr(&BLOCK);
static BLOCK: Shape = Typed(&[
    ("text", Fields("text", &[("citations", &Data), CACHE])),
    ("thinking", Fields("thinking signature", &[])),
    ("redacted_thinking", Fields("data", &[])),
    ("image", Fields("", &[("source", &SOURCE), CACHE])),
    ("document", Fields("title context", &[("source", &SOURCE), ("citations", &Data), CACHE])),
    ("search_result", Fields("source title", &[("content", &CONTENT), CACHE])),
    ("tool_use", Fields("id name", &[("input", &Data), ("caller", &CALLER), CACHE])),
    ("tool_result", Fields("tool_use_id is_error", &[("content", &CONTENT), CACHE])),
    ("tool_reference", Fields("tool_name", &[CACHE])),
    ("tool_addition", Fields("", &[("tool", &CHANGED_TOOL), CACHE])),
    ("tool_removal", Fields("", &[("tool", &CHANGED_TOOL), CACHE])),
    (
        "compaction",
        Fields("content encrypted_content signature", &[("tool_changes", &BLOCK), CACHE]),
    ),
    ("fallback", Fields("", &[("from", &FALLBACK), ("to", &FALLBACK), ("trigger", &Data)])),
]);
static SOURCE: Shape = Typed(&[
    ("base64", Fields("media_type data", &[])),
    ("text", Fields("media_type data", &[])),
    ("content", Fields("", &[("content", &CONTENT)])),
]);
static CALLER: Shape = Typed(&[("direct", Fields("", &[]))]);

/// Only the tools that the CLI defines and runs. The provider runs those of any other type.
static TOOL: Shape = Typed(&[("", OWN_TOOL), ("custom", OWN_TOOL)]);
const OWN_TOOL: Fields = Fields(
    "name description strict defer_loading eager_input_streaming",
    &[("input_schema", &Data), ("input_examples", &Data), CACHE],
);
static CHANGED_TOOL: Shape = Typed(&[
    ("tool_reference", Fields("name", &[])),
    ("tool_definition", Fields("", &[("definition", &TOOL)])),
]);

static THINKING: Shape = Object(Fields(
    "budget_tokens display",
    &[("block_binding", &Object(Fields("prefix_mismatch_behavior", &[])))],
));
static OUTPUT: Shape = Object(Fields(
    "effort",
    &[
        ("format", &Typed(&[("json_schema", Fields("", &[("schema", &Data)]))])),
        ("task_budget", &Object(Fields("total remaining", &[]))),
    ],
));
static EDIT: Shape = Typed(&[
    ("clear_thinking_20251015", Fields("", &[("keep", &AMOUNT)])),
    (
        "clear_tool_uses_20250919",
        Fields(
            "clear_tool_inputs exclude_tools",
            &[("trigger", &AMOUNT), ("keep", &AMOUNT), ("clear_at_least", &AMOUNT)],
        ),
    ),
    ("compact_20260112", Fields("instructions pause_after_compaction", &[("trigger", &AMOUNT)])),
]);
static AMOUNT: Shape = ScalarOr(&Object(Fields("value", &[])));
static SAFEGUARD: Shape =
    Typed(&[("dangerous_tool_use", Fields("", &[("classifier_context", &Data)]))]);
static FALLBACK: Shape = Object(Fields(
    "model max_tokens speed",
    &[("thinking", &THINKING), ("output_config", &OUTPUT)],
));
