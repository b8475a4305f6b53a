//! The `millstream` command.

fn main() -> std::process::ExitCode {
    millstream::command_line(std::env::args_os()).into()
}
