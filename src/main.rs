//! The `fleet-atc` binary.

fn main() -> std::process::ExitCode {
    fleet_atc::cli::main()
}
