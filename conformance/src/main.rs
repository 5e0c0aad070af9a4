//! The `fleet-conformance` program, all of which is in the library.

fn main() -> std::process::ExitCode {
    fleet_conformance::cli::main()
}
