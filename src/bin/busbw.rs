fn main() -> std::process::ExitCode {
    busbw::commands::main()
}
