//! What must hold of everything that is parsed or decided, whatever the input.
//!
//! Each property takes raw bytes and panics if it is broken. It returns `None` if the input was
//! refused before the property had anything to say. `targets/` gives the properties to libFuzzer,
//! and the test below gives them to proptest.

pub mod files;
pub mod gateway;
pub mod output;
pub mod plan;
pub mod platform;
pub mod provider;
pub mod secrets;

use arbitrary::{Arbitrary, Unstructured};

/// Builds a `T` from all of `data`. A struct takes its fields from the bytes in the order of their
/// declaration, so reordering them changes what the files in `seeds/` mean.
fn input<'a, T: Arbitrary<'a>>(data: &'a [u8]) -> Option<T> {
    T::arbitrary_take_rest(Unstructured::new(data)).ok()
}

/// `text` as a Windows editor would save it: with a byte order mark, and CRLF line endings.
fn saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, fs, path::Path};

    use proptest::{
        prelude::*,
        sample::{Index, select},
        test_runner::{RngSeed, TestRunner},
    };
    use rstest::rstest;

    use super::*;

    /// How many variations of its seeds each property is given.
    const VARIATIONS: u32 = 200;
    /// How many inputs must get as far as the property. One that refused all would pass unseen.
    const MIN_JUDGED: usize = 20;

    #[rstest]
    #[case::job("job", plan::job)]
    #[case::clone_url("clone_url", plan::clone_url)]
    #[cfg_attr(unix, case::branch("branch", plan::branch))]
    #[case::env_rules("env_rules", secrets::env_rules)]
    #[case::env_file("env_file", secrets::env_file)]
    #[case::redactor("redactor", secrets::redactor)]
    #[case::cli_output("cli_output", output::cli_output)]
    #[case::question("question", output::question)]
    #[case::model_request("model_request", gateway::model_request)]
    #[case::provider_request("provider_request", provider::request)]
    #[case::host_rules("host_rules", gateway::host_rules)]
    #[case::routes("routes", platform::routes)]
    #[case::prompt("prompt", platform::prompt)]
    #[case::payload_file("payload_file", files::payload_file)]
    #[case::adapter_file("adapter_file", files::adapter_file)]
    fn holds(#[case] target: &str, #[case] property: fn(&[u8]) -> Option<()>) {
        let judged = Cell::new(0);
        let check = |data: &[u8]| {
            if property(data).is_some() {
                judged.update(|count| count + 1);
            }
        };

        let seeds = seeds(target);
        for seed in &seeds {
            check(seed);
        }

        let mut runner = TestRunner::new(ProptestConfig {
            rng_seed: RngSeed::Fixed(8),
            cases: VARIATIONS,
            failure_persistence: None,
            ..Default::default()
        });
        let outcome = runner.run(&variations(seeds), |data| {
            check(&data);
            Ok(())
        });
        outcome.unwrap();
        assert!(judged.get() >= MIN_JUDGED, "only {} inputs reached the property", judged.get());
    }

    /// The content of each seed file of `target`, sorted so that every run is the same.
    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
        let files = fs::read_dir(dir).unwrap();
        let mut seeds: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        seeds.sort();
        seeds
    }

    /// A seed, with a few stretches replaced by a piece of any seed or by noise.
    fn variations(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let edits = prop::collection::vec(edit(seeds.clone()), 0..4);
        (select(seeds), edits).prop_map(|(mut data, edits)| {
            for edit in edits {
                let start = edit.at.index(data.len() + 1);
                let end = data.len().min(start + edit.removed);
                data.splice(start..end, edit.inserted);
            }
            data
        })
    }

    /// Replaces a few bytes of an input.
    #[derive(Debug)]
    struct Edit {
        at: Index,
        removed: usize,
        inserted: Vec<u8>,
    }

    fn edit(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Edit> {
        let piece = (select(seeds), any::<Index>(), 0..12usize).prop_map(|(seed, at, length)| {
            seed[at.index(seed.len())..].iter().copied().take(length).collect()
        });
        let noise = "[ -~\r\n\t\0\u{1b}é\u{200b}]{0,3}".prop_map(String::into_bytes);

        (any::<Index>(), 0..4usize, prop_oneof![piece, noise])
            .prop_map(|(at, removed, inserted)| Edit { at, removed, inserted })
    }
}
