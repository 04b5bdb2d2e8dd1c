fn main() -> std::process::ExitCode {
    busbw::cli::main()
}
