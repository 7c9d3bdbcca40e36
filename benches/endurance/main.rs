//! The real binary under strain, on loopback. Each part is bounded, prints its figures, and fails on a broken promise.

mod burst;
mod crowd;
mod soak;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Parser)]
struct Args {
    /// The soak goes on until it has made this many requests
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1..=20_000_000))]
    requests: u64,
    /// And until it has run for this long
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=1800))]
    seconds: u64,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    burst::run();
    crowd::run();
    soak::run(args.requests, args.seconds);
}
