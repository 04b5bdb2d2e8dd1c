fn main() -> std::process::ExitCode {
    busbw::cli::benchmark::main(&collectives::AllGather)
}
