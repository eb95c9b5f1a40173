//! The `qconform` command.

fn main() -> std::process::ExitCode {
    qconform::main()
}
