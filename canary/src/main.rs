fn main() -> std::process::ExitCode {
    fleet_canary::cli::main()
}
