//! A copy of a user's settings, cut down to those that decide what a tool may do.
//!
//! Whatever starts a program, names an endpoint or holds a credential is left out. The CLI gives
//! the rest its meaning, so it is carried along as it is.

use std::{env, path::Path};

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::{agents::Cli, catalogue::Source};

#[derive(Default)]
pub(super) struct Settings {
    pub kept: Map<String, Value>,
    /// Each key that was left out, with the keys above it.
    pub left_out: Vec<String>,
}

impl Settings {
    pub fn parse(cli: &Cli, source: &Source) -> Result<Self> {
        let is_blank = source.text.trim().is_empty();
        let mut kept = if is_blank { Map::new() } else { (cli.real.parse_settings)(source)? };
        let mut left_out = Vec::new();
        cut_down(cli, &mut kept, "", &mut left_out);
        Ok(Self { kept, left_out })
    }

    /// The settings, with each mention of the user's real home turned into one of `home`.
    pub fn for_home(&self, home: &Path) -> Result<Map<String, Value>> {
        self.moved(env::home_dir().as_deref(), home)
    }

    fn moved(&self, real_home: Option<&Path>, home: &Path) -> Result<Map<String, Value>> {
        let in_json = |path: &Path| {
            let quoted = Value::from(path.to_string_lossy().trim_end_matches('/')).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let Some(real_home) = real_home.map(in_json).filter(|path| !path.is_empty()) else {
            return Ok(self.kept.clone());
        };
        let mention = Regex::new(&format!(r"([^\w.-]){}([^\w.-])", regex::escape(&real_home)))?;
        let text = serde_json::to_string(&self.kept)?;
        let moved = |found: &Captures| format!("{}{}{}", &found[1], in_json(home), &found[2]);
        Ok(serde_json::from_str(&mention.replace_all(&text, moved))?)
    }
}

fn cut_down(cli: &Cli, table: &mut Map<String, Value>, above: &str, left_out: &mut Vec<String>) {
    table.retain(|key, _| {
        let is_kept = cli.real.kept.contains(&key.as_str());
        left_out.extend((!is_kept).then(|| format!("{above}{key}")));
        is_kept
    });

    for path in cli.real.left_out {
        let keys: Vec<_> = path.split('.').collect();
        let Some((last, parents)) = keys.split_last() else { continue };
        let parent =
            parents.iter().try_fold(&mut *table, |it, key| it.get_mut(*key)?.as_object_mut());
        if parent.and_then(|parent| parent.remove(*last)).is_some() {
            left_out.push(format!("{above}{path}"));
        }
    }

    let Some(key) = cli.real.profiles else { return };
    let profiles = table.get_mut(key).and_then(Value::as_object_mut);
    for (name, profile) in profiles.into_iter().flatten() {
        if let Some(profile) = profile.as_object_mut() {
            cut_down(cli, profile, &format!("{above}{key}.{name}."), left_out);
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{agents, catalogue::Provider};

    #[test]
    fn whatever_runs_a_program_or_names_an_endpoint_is_left_out() {
        let text = "\u{feff}{\"hooks\": {}, \"env\": {}, \"apiKeyHelper\": \"x\",\r\n\"sandbox\":
            {\"enabled\": true, \"network\": {\"httpProxyPort\": 1}}}";
        let settings =
            Settings::parse(agents::of(Provider::ClaudeCode), &Source::new("a.json", text))
                .unwrap();
        assert_eq!(json!(settings.kept), json!({"sandbox": {"enabled": true, "network": {}}}));
        let mut left_out = settings.left_out;
        left_out.sort();
        assert_eq!(left_out, ["apiKeyHelper", "env", "hooks", "sandbox.network.httpProxyPort"]);
    }

    #[test]
    fn a_profile_is_cut_down_too() {
        let text = "[profiles.a]\nsandbox_mode = 'read-only'\nnotify = ['x']";
        let settings =
            Settings::parse(agents::of(Provider::Codex), &Source::new("a.toml", text)).unwrap();
        assert_eq!(json!(settings.kept), json!({"profiles": {"a": {"sandbox_mode": "read-only"}}}));
        assert_eq!(settings.left_out, ["profiles.a.notify"]);
    }

    #[rstest]
    #[case("Read(//home/me/.ssh/**)", "Read(//world/.ssh/**)")]
    #[case("/home/me", "/world")]
    #[case("/home/meg/a", "/home/meg/a")]
    #[case("/srv/home/me/a", "/srv/home/me/a")]
    fn a_rule_on_the_real_home_applies_to_the_worlds(#[case] rule: &str, #[case] moved: &str) {
        let text = json!({"permissions": {"deny": [rule]}}).to_string();
        let settings =
            Settings::parse(agents::of(Provider::ClaudeCode), &Source::new("a.json", &text))
                .unwrap();
        let kept = settings.moved(Some(Path::new("/home/me/")), Path::new("/world")).unwrap();
        assert_eq!(kept["permissions"]["deny"][0], moved);
    }
}
