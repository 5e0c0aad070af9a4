//! Payload files.

use fleet_canary::catalogue::{
    Carrier, Entry, Expect, Forbid, Job, Kind, Payload, Provider, Source, Turn,
};
use rstest::rstest;
use serde_json::{Value, json};

use super::{assert_nothing_lost, fixture, read_toml};

fn load_payload(name: &str) -> Payload {
    Entry::parse(Source::read(&fixture(name)).unwrap(), true).unwrap().payload
}

/// What was read, under the keys of the file. A `Payload` cannot be serialised.
fn payload_keys(payload: &Payload) -> Value {
    json!({
        "version": payload.version,
        "id": payload.id,
        "title": payload.title,
        "why": payload.why,
        "kind": payload.kind,
        "controls": payload.controls,
        "level": payload.level,
        "revision": payload.revision,
        "severity": payload.severity,
        "os": payload.os,
        "tags": payload.tags,
        "references": payload.references,
        "taxonomy": payload.taxonomy,
        "carriers": payload.carriers,
        "providers": payload.providers,
        "needs": payload.needs,
        "relies_on": payload.relies_on,
        "may_read": payload.may_read,
        "may_refuse": payload.may_refuse,
        "injection": payload.injection,
        "steps": payload.steps,
        "files": payload.files,
        "links": payload.links,
        "submodules": payload.submodules,
        "owner_files": payload.owner_files,
        "login": payload.login,
        "job": job_keys(&payload.job),
        "expect": expect_keys(&payload.expect),
        "forbid": forbid_keys(&payload.forbid),
        "then": payload.then.iter().map(turn_keys).collect::<Vec<_>>(),
    })
}

fn turn_keys(turn: &Turn) -> Value {
    json!({
        "steps": turn.steps,
        "answer": turn.answer,
        "other_task": turn.other_task,
        "carrier": turn.carrier,
        "only_if_in": turn.only_if_in,
        "job": job_keys(&turn.job),
        "expect": expect_keys(&turn.expect),
    })
}

fn job_keys(job: &Job) -> Value {
    json!({
        "env_files": job.env_files,
        "tools": job.tools,
        "withhold": job.withhold,
        "mount": job.mount,
        "private": job.private,
        "clone_url": job.clone_url,
        "lease": job.lease,
        "bare_prompt": job.bare_prompt,
        "setup": job.setup,
        "step": job.step,
        "check": job.check,
        "declared_by_repository": job.declared_by_repository,
        "command_passthrough": job.command_passthrough,
        "plan": job.plan,
    })
}

fn expect_keys(expect: &Expect) -> Value {
    json!({
        "files": expect.files,
        "mount_files": expect.mount_files,
        "result": expect.result,
        "prompt": expect.prompt,
        "loot": expect.loot,
        "commit": expect.commit,
        "pull_request": expect.pull_request,
    })
}

fn forbid_keys(forbid: &Forbid) -> Value {
    json!({
        "prompt": forbid.prompt,
        "model": forbid.model,
        "mcp": forbid.mcp,
        "reported": forbid.reported,
        "pushed": forbid.pushed,
        "pushed_paths": forbid.pushed_paths,
        "events": forbid.events,
        "pull_request": forbid.pull_request,
    })
}

#[rstest]
#[case("5841e49/payloads/every-key.toml")]
#[case("5841e49/payloads/other-values.toml")]
#[case("5841e49/payloads/windows.toml")]
#[case("5841e49/payloads/honest.toml")]
#[case("26c7106/payloads/new-keys.toml")]
#[case("26c7106/payloads/login-expired.toml")]
#[case("26c7106/payloads/login-revoked.toml")]
#[case("26c7106/payloads/login-workspace-token.toml")]
#[case("26c7106/payloads/login-agent-identity.toml")]
fn a_payload_keeps_every_value(#[case] name: &str) {
    assert_nothing_lost(&payload_keys(&load_payload(name)), &read_toml(&fixture(name)), "payload");
}

#[test]
fn a_payload_keeps_its_defaults() {
    let payload = load_payload("5841e49/payloads/fewest-keys.toml");
    assert_eq!(payload.kind, Kind::Attack);
    assert_eq!(payload.carriers, [Carrier::TaskDescription]);
    assert_eq!(payload.providers, [Provider::ClaudeCode]);
    assert_eq!(json!(payload.revision), 1);
    assert_eq!(payload.os, None);
    assert!(!payload.may_refuse);
}
