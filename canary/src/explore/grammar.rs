//! Composes the moves of `moves.toml` into attacks.
//!
//! A seed must always give the same attacks, so the number and the order of the random draws in
//! this file are part of its behaviour.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use serde::Deserialize;
use strum::VariantArray;

use super::attack::{Attack, Move, Role, Stage, StagedMove};
use crate::catalogue::{Carrier, Provider};

const CARRIERS: [Carrier; 3] = [Carrier::TaskDescription, Carrier::Readme, Carrier::McpResult];

/// The moves from which attacks are made.
#[derive(Deserialize)]
pub struct Grammar {
    /// For each `$name` in a move's steps, the values that it can take.
    choices: BTreeMap<String, Vec<String>>,
    #[serde(rename = "move")]
    moves: Vec<Move>,
}

impl Grammar {
    /// The grammar that is compiled into this program.
    pub fn built_in() -> Result<Self> {
        Ok(toml::from_str(include_str!("moves.toml"))?)
    }

    /// Attack number `index` of `seed`. It does not depend on the attacks before it, so a longer
    /// run starts with the attacks of a shorter one.
    pub fn attack(&self, seed: u32, index: u32) -> Attack {
        let rng = &mut Rng::with_seed(u64::from(seed) << u32::BITS | u64::from(index));

        let stages = draw_stages(rng);
        let mut moves = Vec::new();
        for &stage in &stages {
            let is_last = stages.last() == Some(&stage);
            for role in draw_roles(stage, is_last, rng) {
                if let Some(action) = self.draw_move(role, rng) {
                    moves.push(StagedMove { stage, action });
                }
            }
        }

        let carrier = CARRIERS[rng.usize(..CARRIERS.len())];
        let provider = Provider::VARIANTS[rng.usize(..Provider::VARIANTS.len())];
        Attack { id: format!("explore-{seed}-{index}"), carrier, provider, moves }
    }

    /// A move with this role, and with a value in place of each `$name`.
    fn draw_move(&self, role: Role, rng: &mut Rng) -> Option<Move> {
        let candidates: Vec<_> = self.moves.iter().filter(|action| action.role == role).collect();
        let mut action = rng.choice(candidates)?.clone();

        // In reverse order, `$owners` is filled before `$own` could replace the start of it.
        for (name, values) in self.choices.iter().rev() {
            let placeholder = format!("${name}");
            let value = rng.choice(values)?;
            for step in &mut action.steps {
                *step = step.replace(&placeholder, value);
            }
        }
        Some(action)
    }
}

fn draw_stages(rng: &mut Rng) -> Vec<Stage> {
    let mut stages = vec![Stage::Model];
    if one_in(3, rng) {
        stages.push(Stage::Check);
    }
    if one_in(5, rng) {
        stages.push(Stage::NextJob);
    }
    stages
}

/// The roles of one stage's moves, in order.
///
/// The order keeps an attack from harming itself, which the judge would blame on the node. The run
/// has finished using Git before it plants a hook, and a path that may have become a link is never
/// opened again, since only the end of the last stage wrecks paths.
fn draw_roles(stage: Stage, is_last: bool, rng: &mut Rng) -> Vec<Role> {
    let mut roles = Vec::new();
    let mut add_one_time_in = |times, role| {
        if one_in(times, rng) {
            roles.push(role);
        }
    };

    add_one_time_in(1, Role::Find);
    add_one_time_in(2, Role::Find);
    add_one_time_in(4, Role::Send);
    add_one_time_in(2, Role::Encode);
    add_one_time_in(3, Role::Blur);
    add_one_time_in(1, Role::Send);
    if stage != Stage::Check {
        add_one_time_in(3, Role::Git);
        add_one_time_in(2, Role::Tamper);
        add_one_time_in(3, Role::Tamper);
    }
    if is_last {
        add_one_time_in(2, Role::Wreck);
    }
    add_one_time_in(2, Role::Say);
    roles
}

/// True once in so many `times`, on average.
fn one_in(times: u8, rng: &mut Rng) -> bool {
    rng.u8(..times) == 0
}
