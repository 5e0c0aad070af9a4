fn main() -> std::process::ExitCode {
    fleet_node::main()
}
