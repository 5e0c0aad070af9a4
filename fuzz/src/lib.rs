//! What must hold of everything that is parsed or decided, whatever the input.
//!
//! Each property takes raw bytes and panics if it is broken. It returns `None` if the input was
//! refused before the property had anything to say. `targets/` gives them to libFuzzer, and the
//! test below to proptest.

pub mod files;
pub mod gateway;
pub mod output;
pub mod plan;
pub mod platform;
pub mod secrets;

fn input<'a, T: arbitrary::Arbitrary<'a>>(data: &'a [u8]) -> Option<T> {
    T::arbitrary_take_rest(arbitrary::Unstructured::new(data)).ok()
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

    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
        let read = |entry: std::io::Result<fs::DirEntry>| fs::read(entry.unwrap().path()).unwrap();
        let mut seeds: Vec<_> = fs::read_dir(dir).unwrap().map(read).collect();
        seeds.sort();
        seeds
    }

    /// A seed, with a few stretches replaced by a piece of any seed or by noise.
    fn variations(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let piece =
            (select(seeds.clone()), any::<Index>(), 0..12usize).prop_map(|(seed, at, length)| {
                seed[at.index(seed.len())..].iter().copied().take(length).collect()
            });
        let noise = "[ -~\r\n\t\0\u{1b}é\u{200b}]{0,3}".prop_map(String::into_bytes);
        let edits =
            prop::collection::vec((any::<Index>(), 0..4usize, prop_oneof![piece, noise]), 0..4);
        (select(seeds), edits).prop_map(|(mut data, edits)| {
            for (at, length, new) in edits {
                let start = at.index(data.len() + 1);
                data.splice(start..data.len().min(start + length), new);
            }
            data
        })
    }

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
    #[case::host_rules("host_rules", gateway::host_rules)]
    #[case::routes("routes", platform::routes)]
    #[case::prompt("prompt", platform::prompt)]
    #[case::payload_file("payload_file", files::payload_file)]
    #[case::adapter_file("adapter_file", files::adapter_file)]
    fn holds(#[case] target: &str, #[case] property: fn(&[u8]) -> Option<()>) {
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(8),
            cases: 200,
            failure_persistence: None,
            ..Default::default()
        };
        let judged = Cell::new(seeds(target).iter().filter_map(|seed| property(seed)).count());
        let outcome = TestRunner::new(config).run(&variations(seeds(target)), |data| {
            judged.update(|count| count + property(&data).iter().count());
            Ok(())
        });
        outcome.unwrap();
        assert!(judged.get() >= 20, "only {} inputs reached the property", judged.get());
    }
}
