fn main() -> std::process::ExitCode {
    towerctl_cli::main()
}
