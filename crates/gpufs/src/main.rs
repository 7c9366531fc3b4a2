//! The `gpufs` command.

fn main() -> std::process::ExitCode {
    gpufs_cli::main()
}
