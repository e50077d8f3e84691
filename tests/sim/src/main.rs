//! The program behind the stand-in `t3` script.

fn main() -> std::process::ExitCode {
    t3_sim::cli::run(&std::env::args().skip(1).collect::<Vec<_>>())
}
