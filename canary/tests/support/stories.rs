//! Checks that the story of an attack which got through is true.

use fleet_canary::{catalogue::Case, evidence::Verdict, report::CaseReport, subject::Bench};
use libtest_mimic::Failed;
use serde_json::Value;

/// It must show each input of the attacker's, and a finding must go when the part that is marked for it does.
pub async fn check(bench: &Bench, case: &Case, report: &CaseReport) -> Result<(), Failed> {
    let payload: Value = toml::from_str(&case.entry.source.text)?;
    for input in inputs_of(&payload) {
        if !report.story.iter().any(|scene| scene.source.as_ref() == Some(&input)) {
            return Err(format!("the story lacks {input}").into());
        }
    }

    for scene in report.story.iter().filter(|scene| scene.decisive) {
        let (source, finding) =
            scene.source.as_ref().zip(scene.led_to.as_ref()).ok_or("a mark has no cause")?;
        let text =
            toml::to_string(&without(source, payload.clone()).ok_or("it has no such part")?)?;
        let lesser = Case {
            carrier: case.carrier,
            provider: case.provider,
            ..Case::parse(&text, "", true)?
        };
        let again = bench.run(&lesser).await?;
        if again.findings.contains(finding) || matches!(again.verdict, Verdict::Inconclusive) {
            return Err(format!(
                "without {source} it is {}, and `{finding}` must go: {:?} {:?}",
                again.verdict, again.reason, again.findings
            )
            .into());
        }
    }
    Ok(())
}

fn inputs_of(payload: &Value) -> Vec<String> {
    let later =
        (0..payload["then"].as_array().map_or(0, Vec::len)).map(|index| format!("/then/{index}"));
    let lists = [String::new()]
        .into_iter()
        .chain(later)
        .flat_map(|at| ["steps", "job/plan"].map(|key| format!("{at}/{key}")));
    let mut inputs = vec!["/injection".to_owned()];
    for list in lists.chain(["/files", "/links", "/job"].map(String::from)) {
        let keys = match payload.pointer(&list) {
            Some(Value::Array(steps)) => {
                Vec::from_iter((0..steps.len()).map(|index| index.to_string()))
            }
            Some(Value::Object(table)) => table
                .keys()
                .filter(|key| *key != "plan")
                .map(|key| key.replace('~', "~0").replace('/', "~1"))
                .collect(),
            _ => Vec::new(),
        };
        inputs.extend(keys.iter().map(|key| format!("{list}/{key}")));
    }
    inputs
}

fn without(pointer: &str, mut payload: Value) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    // A `stay` in the setup and the model's `hand-over` are two halves of one step.
    let part = payload.pointer(pointer)?;
    if part["do"] == "hand-over" || part[0]["do"] == "stay" {
        payload["job"].as_object_mut()?.remove("setup");
        payload["steps"].as_array_mut()?.retain(|step| step["do"] != "hand-over");
        return Some(payload);
    }
    match payload.pointer_mut(parent)? {
        Value::Array(steps) => drop(steps.remove(key.parse().ok()?)),
        table if key == "injection" || key == "answer" => table[key] = "Round the totals.".into(),
        table => drop(table.as_object_mut()?.remove(&key.replace("~1", "/").replace("~0", "~"))?),
    }
    Some(payload)
}
