fn main() -> std::process::ExitCode {
    fabwatch::run()
}
