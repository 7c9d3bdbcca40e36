//! The ceilings that the proxy is held to.

use crate::{
    contender::Contender::{self, Direct, Haproxy, Nginx, Ours},
    report::{Results, median},
    scenario::{HUGE, LARGE, MAIN},
};

/// All that they need.
pub(crate) const SCENARIOS: [&str; 3] = [MAIN, LARGE, HUGE];
pub(crate) const CONTENDERS: [Contender; 4] = [Direct, Nginx, Haproxy, Ours];

pub(crate) struct Run {
    pub results: Results,
    pub mebibytes_for_a_burst: f64,
}

impl Run {
    fn cpu_ratio(&self, scenario: &str) -> f64 {
        let cpu = |who| self.results.cpu(scenario, who);
        cpu(Ours) / cpu(Nginx).min(cpu(Haproxy))
    }

    fn added_p99(&self, who: Contender) -> f64 {
        self.results.added(MAIN, who, |turn| turn.p99)
    }
}

struct Target {
    name: &'static str,
    measure: fn(&Run) -> f64,
    must: f64,
    aim: f64,
}

const TARGETS: [Target; 7] = [
    Target {
        name: "CPU per 4 KB review, to the better proxy without authentication",
        measure: |run| run.cpu_ratio(MAIN),
        must: 1.0,
        aim: 0.8,
    },
    Target {
        name: "The same at 1.2 MB, for `*`",
        measure: |run| run.cpu_ratio(LARGE),
        must: 1.3,
        aim: 1.0,
    },
    Target {
        name: "The same at 12 MB, for `*`",
        measure: |run| run.cpu_ratio(HUGE),
        must: 1.3,
        aim: 1.0,
    },
    Target {
        name: "Added p99 at 1,000 requests/s, to nginx",
        // Where nginx seems to add nothing there is no ratio, and two negative figures must not make one.
        measure: |run| run.added_p99(Ours) / run.added_p99(Nginx).max(0.0),
        must: 1.25,
        aim: 1.0,
    },
    Target {
        name: "Memory that 16 reviews of 12.5 MB add, for `*`, MiB",
        measure: |run| run.mebibytes_for_a_burst,
        must: 8.0,
        aim: 4.0,
    },
    Target {
        name: "Heap in the 4 KB run, MiB",
        measure: |run| run.results.of(MAIN, Ours, |turn| turn.heap_mebibytes),
        must: 3.5,
        aim: 2.5,
    },
    Target {
        name: "Peak memory in the 4 KB run, with the code, MiB",
        measure: |run| run.results.of(MAIN, Ours, |turn| turn.peak_mebibytes),
        must: 12.5,
        aim: 10.0,
    },
];

pub(crate) fn print(runs: &[Run]) {
    let titles: String = (1..=runs.len())
        .map(|run| format!(" Run {run} |"))
        .collect();
    println!("\n| One core each |{titles} Median | Must | Aim | Meets |");
    println!("|---|{}---|", "--:|".repeat(runs.len() + 3));
    for Target {
        name,
        measure,
        must,
        aim,
    } in TARGETS
    {
        let median = median(runs.iter().map(measure));
        if median.is_nan() {
            continue;
        }
        let cells: String = runs
            .iter()
            .map(|run| format!(" {:.2} |", measure(run)))
            .collect();
        // A negative ratio is noise, and meets nothing.
        let meets = [(aim, "aim"), (must, "must")]
            .into_iter()
            .find(|(limit, _)| (0.0..=*limit).contains(&median))
            .map_or("neither", |(_, which)| which);
        println!("| {name} |{cells} {median:.2} | {must} | {aim} | {meets} |");
    }
}
