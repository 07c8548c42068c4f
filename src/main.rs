fn main() -> std::process::ExitCode {
    volumeguard::main()
}
