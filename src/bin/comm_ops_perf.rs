fn main() -> std::process::ExitCode {
    busbw::cli::comm_ops::main()
}
