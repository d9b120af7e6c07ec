//! The `fleet-atc` binary.

/// It gives memory back after a burst, which the C library's allocator does not.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fleet_atc::cli::main()
}
