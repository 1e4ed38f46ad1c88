fn main() -> std::process::ExitCode {
    towerctl_train::main()
}
