//! Ours beside nginx, HAProxy and a Go proxy, in alternating turns of one run.
//!
//! The proxy has one core to itself. The load generator and the webhook share another.

mod contender;
mod load;
mod report;
mod scenario;
mod startup;

use std::{path::PathBuf, process::Command};

use clap::Parser;
use integration::run;

use crate::{
    contender::{Bench, Contender},
    report::Results,
    scenario::SCENARIOS,
};

#[derive(Parser)]
struct Args {
    /// Turns for each proxy in each scenario. The median is reported
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=15))]
    rounds: u8,
    /// Only the scenarios with these names
    #[arg(long, value_delimiter = ';')]
    only: Vec<String>,
    /// Write the 4 KB chart here, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    run(
        Command::new("taskset").args(["--pid", "--cpu-list", "0", &std::process::id().to_string()]),
        "",
    )
    .succeeds();
    let bench = Bench::new();
    let mut results = Results::default();
    for scenario in SCENARIOS.iter().filter(|scenario| {
        args.only.is_empty() || args.only.iter().any(|name| name == scenario.name)
    }) {
        for round in 0..usize::from(args.rounds) {
            let mut order = Contender::ALL
                .into_iter()
                .filter(|contender| scenario.includes(*contender))
                .collect::<Vec<_>>();
            let first = round % order.len();
            order.rotate_left(first);
            for contender in order {
                let turn = load::take_turn(&bench, scenario, contender);
                eprintln!(
                    "{}, round {}, {}: {turn:.1?}",
                    scenario.name,
                    round + 1,
                    contender.name()
                );
                results.add(scenario, contender, turn);
            }
        }
    }
    results.print_tables();
    results.print_targets(startup::milliseconds_to_ready(&bench));
    if let Some(path) = args.chart {
        std::fs::write(path, results.chart()).unwrap();
    }
}
