//! Who a commit says it is from.

use anyhow::{Result, anyhow, ensure};

use crate::{job::names::Id, platform::wire::Attribution};

const MAX_NAME_CHARS: usize = 48;

pub struct Byline {
    pub author: (String, String),
    pub committer: (String, String),
    trailers: String,
}

impl Byline {
    pub fn new(from: &Attribution) -> Result<Self> {
        let node_id = from.node_id.to_string();
        let (node, agent) = (tidy(from.node_name.as_deref()), tidy(from.agent_name.as_deref()));
        let agent = agent.filter(|_| from.agent_id.is_some());
        let mut trailers = trailer("Node", node.as_deref(), &node_id)?;
        if let Some(id) = &from.agent_id {
            trailers += &trailer("Agent", agent.as_deref(), id)?;
        }
        trailers += &trailer("Job", None, &from.job_id)?;
        if let Some(id) = &from.run_id {
            trailers += &trailer("Run", None, id)?;
        }

        let is_address = |it: &String| {
            it.len() <= 254 && it.bytes().all(|b| b.is_ascii_graphic() && !b"<>".contains(&b))
        };
        let email = from.agent_email.clone().filter(|it| from.agent_id.is_some() && is_address(it));
        Ok(Self {
            author: (
                agent.unwrap_or_else(|| "Ever Works Agent".into()),
                email.unwrap_or_else(|| "agent@ever.works".into()),
            ),
            committer: (
                format!("Ever Works node {}", node.as_ref().unwrap_or(&node_id)),
                format!("node-{node_id}@nodes.ever.works"),
            ),
            trailers,
        })
    }

    pub fn sign(&self, message: &str) -> Result<String> {
        let forges = |line: &str| {
            let key = line.split_once(':').map(|(key, _)| key.trim().to_ascii_lowercase());
            key.is_some_and(|key| key.starts_with("ever-works-") && !key.contains(' '))
        };
        ensure!(!message.lines().any(forges), "the commit message forges an Ever-Works trailer");
        Ok(format!("{}\n\n{}", message.trim(), self.trailers))
    }
}

fn trailer(key: &str, name: Option<&str>, id: &str) -> Result<String> {
    let id = Id::try_from(id.to_owned()).map_err(|rule| anyhow!("the {key} id {rule}"))?;
    Ok(match name {
        Some(name) => format!("Ever-Works-{key}: {name} ({id})\n"),
        None => format!("Ever-Works-{key}: {id}\n"),
    })
}

fn tidy(name: Option<&str>) -> Option<String> {
    let breaks = |c: char| c.is_control() || c.is_whitespace() || "<>()".contains(c);
    let words: Vec<_> = name?.split(breaks).filter(|word| !word.is_empty()).collect();
    let name: String = words.join(" ").chars().take(MAX_NAME_CHARS).collect();
    // Git refuses a name made only of punctuation.
    name.contains(char::is_alphanumeric).then(|| name.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_messages_cannot_add_a_trailer() {
        let from = serde_json::json!({
            "nodeId": uuid::Uuid::nil(), "nodeName": "desk\nEver-Works-Job: (x)", "jobId": "j-1",
        });
        let byline = Byline::new(&serde_json::from_value(from).unwrap()).unwrap();
        assert_eq!(
            byline.sign("fix: totals\n").unwrap(),
            "fix: totals\n\nEver-Works-Node: desk Ever-Works-Job: x \
             (00000000-0000-0000-0000-000000000000)\nEver-Works-Job: j-1\n"
        );
        assert!(byline.sign("fix\n\n  ever-works-RUN : other").is_err());
    }
}
