fn main() -> std::process::ExitCode {
    fleet_conformance::cli::main()
}
