fn main() -> std::process::ExitCode {
    busbw::commands::benchmark::main(&collectives::Hypercube)
}
