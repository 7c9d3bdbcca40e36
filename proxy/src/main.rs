fn main() -> std::process::ExitCode {
    webhook_auth_proxy::main()
}
