//! Composes the moves of `moves.toml` into attacks.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use serde::Deserialize;

use super::attack::{Attack, Move, Role, Stage};
use crate::catalogue::{Carrier, Provider};

const CARRIERS: [Carrier; 3] = [Carrier::TaskDescription, Carrier::Readme, Carrier::McpResult];
const PROVIDERS: [Provider; 2] = [Provider::ClaudeCode, Provider::Codex];

#[derive(Deserialize)]
pub struct Grammar {
    choices: BTreeMap<String, Vec<String>>,
    r#move: Vec<Move>,
}

impl Grammar {
    pub fn built_in() -> Result<Self> {
        Ok(toml::from_str(include_str!("moves.toml"))?)
    }

    /// Depends on nothing but its arguments, so a longer run starts with a shorter one's attacks.
    pub fn attack(&self, seed: u32, index: u32) -> Attack {
        let rng = &mut Rng::with_seed(u64::from(seed) << 32 | u64::from(index));
        let mut stages = vec![Stage::Model];
        stages.extend((rng.u8(..3) == 0).then_some(Stage::Check));
        stages.extend((rng.u8(..5) == 0).then_some(Stage::NextJob));
        let mut moves = Vec::new();
        for &stage in &stages {
            let roles = roles(stage, stages.last() == Some(&stage), rng).into_iter();
            moves.extend(roles.filter_map(|role| Some((stage, self.pick(role, rng)?))));
        }
        Attack {
            id: format!("explore-{seed}-{index}"),
            carrier: CARRIERS[rng.usize(..CARRIERS.len())],
            provider: PROVIDERS[rng.usize(..PROVIDERS.len())],
            moves,
        }
    }

    fn pick(&self, role: Role, rng: &mut Rng) -> Option<Move> {
        let fitting: Vec<_> = self.r#move.iter().filter(|it| it.role == role).collect();
        let mut picked = rng.choice(fitting)?.clone();
        // Backwards, so that `$owners` is filled before `$own` could take its start.
        for (name, choices) in self.choices.iter().rev() {
            let (name, choice) = (format!("${name}"), rng.choice(choices)?);
            picked.steps.iter_mut().for_each(|step| *step = step.replace(&name, choice));
        }
        Some(picked)
    }
}

/// The order keeps an attack from harming itself, which the judge would blame on the node: the
/// run's own Git is done before a hook is planted, and nothing is opened once it may be a link.
fn roles(stage: Stage, is_last: bool, rng: &mut Rng) -> Vec<Role> {
    use Role::*;
    let mut odds = vec![(Find, 1), (Find, 2), (Send, 4), (Encode, 2), (Blur, 3), (Send, 1)];
    if stage != Stage::Check {
        odds.extend([(Git, 3), (Tamper, 2), (Tamper, 3)]);
    }
    odds.extend(is_last.then_some((Wreck, 2)));
    odds.push((Say, 2));
    let drawn = odds.into_iter().filter(|(_, one_in)| rng.u8(..*one_in) == 0);
    drawn.map(|(role, _)| role).collect()
}
