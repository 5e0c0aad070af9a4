//! Turns the platform's attribution into a commit's byline. People chose the names in it, so each
//! is made unable to break a line of the commit.

use anyhow::{Result, anyhow};
use fleet_git::{Byline, Identity};

use crate::{job::names::Id, platform::wire::Attribution};

const MAX_NAME_CHARS: usize = 48;
const MAX_EMAIL_BYTES: usize = 254;

/// The agent is the author, and the node the committer. Trailers name both, and the job.
pub fn byline_for(attribution: &Attribution) -> Result<Byline> {
    let node_id = attribution.node_id.to_string();
    let node_name = attribution.node_name.as_deref().and_then(tidy);

    // A name or an address counts only if it is some particular agent's.
    let has_agent = attribution.agent_id.is_some();
    let agent_name = attribution.agent_name.as_deref().filter(|_| has_agent).and_then(tidy);
    let agent_email =
        attribution.agent_email.as_deref().filter(|email| has_agent && is_plain_email(email));

    let mut trailers = trailer("Node", node_name.as_deref(), &node_id)?;
    if let Some(id) = &attribution.agent_id {
        trailers += &trailer("Agent", agent_name.as_deref(), id)?;
    }
    trailers += &trailer("Job", None, &attribution.job_id)?;
    if let Some(id) = &attribution.run_id {
        trailers += &trailer("Run", None, id)?;
    }

    let author = Identity {
        name: agent_name.unwrap_or_else(|| "Ever Works Agent".into()),
        email: agent_email.unwrap_or("agent@ever.works").into(),
    };
    let committer = Identity {
        name: format!("Ever Works node {}", node_name.as_ref().unwrap_or(&node_id)),
        email: format!("node-{node_id}@nodes.ever.works"),
    };
    Ok(Byline { author, committer, trailers })
}

fn trailer(key: &str, name: Option<&str>, id: &str) -> Result<String> {
    let id = Id::try_from(id.to_owned()).map_err(|rule| anyhow!("the {key} id {rule}"))?;
    Ok(match name {
        Some(name) => format!("Ever-Works-{key}: {name} ({id})\n"),
        None => format!("Ever-Works-{key}: {id}\n"),
    })
}

/// `name` on one short line, without the brackets that set off an address or an id.
fn tidy(name: &str) -> Option<String> {
    let is_break = |c: char| c.is_control() || c.is_whitespace() || "<>()".contains(c);
    let words: Vec<_> = name.split(is_break).filter(|word| !word.is_empty()).collect();
    let name: String = words.join(" ").chars().take(MAX_NAME_CHARS).collect();

    // Git refuses a name made only of punctuation.
    name.contains(char::is_alphanumeric).then(|| name.trim_end().to_owned())
}

fn is_plain_email(email: &str) -> bool {
    email.len() <= MAX_EMAIL_BYTES
        && email.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_messages_cannot_add_a_trailer() {
        let from = serde_json::json!({
            "nodeId": uuid::Uuid::nil(), "nodeName": "desk\nEver-Works-Job: (x)", "jobId": "j-1",
        });
        let byline = byline_for(&serde_json::from_value(from).unwrap()).unwrap();
        assert_eq!(
            byline.trailers,
            "Ever-Works-Node: desk Ever-Works-Job: x \
             (00000000-0000-0000-0000-000000000000)\nEver-Works-Job: j-1\n"
        );
    }
}
