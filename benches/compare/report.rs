//! Medians over the rounds, as Markdown and as a chart.

use crate::{
    contender::Contender::{self, Direct, Go, Haproxy, HaproxyJwt, Nginx, Ours},
    load::Turn,
    scenario::{MAIN, SCENARIOS, Scenario},
};

#[derive(Default)]
pub(crate) struct Results(Vec<(&'static str, Contender, Turn)>);

/// Not a number if there are no values.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn cell(value: f64) -> String {
    match value.abs() {
        _ if value.is_nan() => "-".into(),
        ..100.0 if value.fract() != 0.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

fn pair(first: f64, second: f64) -> String {
    if first.is_nan() {
        cell(first)
    } else {
        format!("{} / {}", cell(first), cell(second))
    }
}

impl Results {
    pub(crate) fn add(&mut self, scenario: &Scenario, contender: Contender, turn: Turn) {
        self.0.push((scenario.name, contender, turn));
    }

    fn of(&self, scenario: &str, contender: Contender, field: fn(&Turn) -> f64) -> f64 {
        median(
            self.0
                .iter()
                .filter(|(name, who, _)| *name == scenario && *who == contender)
                .map(|(_, _, turn)| field(turn)),
        )
    }

    fn cpu(&self, scenario: &str, contender: Contender) -> f64 {
        self.of(scenario, contender, |turn| turn.cpu_microseconds)
    }

    fn added(&self, scenario: &str, contender: Contender, field: fn(&Turn) -> f64) -> f64 {
        self.of(scenario, contender, field) - self.of(scenario, Direct, field)
    }

    pub(crate) fn print_tables(&self) {
        self.table("CPU per request, µs", |scenario, who| {
            cell(self.cpu(scenario, who))
        });
        self.table("Requests per second", |scenario, who| {
            cell(self.of(scenario, who, |turn| turn.per_second))
        });
        self.table("Added p50 / p99 at a fixed rate, µs", |scenario, who| {
            // A refusal never reaches the webhook, so all of its time is the proxy's.
            let percentile = |field| {
                Some(self.added(scenario, who, field))
                    .filter(|added| !added.is_nan())
                    .unwrap_or(self.of(scenario, who, field))
            };
            pair(
                percentile(|turn| turn.p50).round(),
                percentile(|turn| turn.p99).round(),
            )
        });
        self.table("Peak memory / heap at the end, MiB", |scenario, who| {
            let heap = self.of(scenario, who, |turn| turn.heap_mebibytes);
            pair(self.of(scenario, who, |turn| turn.peak_mebibytes), heap)
        });
    }

    fn table(&self, title: &str, cell: impl Fn(&str, Contender) -> String) {
        let proxies = &Contender::ALL[1..];
        println!(
            "\n| {title} | {} |",
            proxies
                .iter()
                .map(|who| who.name())
                .collect::<Vec<_>>()
                .join(" | ")
        );
        println!("|---|{}", "--:|".repeat(proxies.len()));
        for scenario in SCENARIOS
            .iter()
            .filter(|scenario| self.0.iter().any(|(name, ..)| *name == scenario.name))
        {
            println!(
                "| {} | {} |",
                scenario.name,
                proxies
                    .iter()
                    .map(|who| cell(scenario.name, *who))
                    .collect::<Vec<_>>()
                    .join(" | ")
            );
        }
    }

    pub(crate) fn print_targets(&self, milliseconds_to_ready: f64) {
        let ours = self.cpu(MAIN, Ours);
        let p99 = |who| self.added(MAIN, who, |turn| turn.p99);
        let targets = [
            (
                "CPU per 4 KB request, to the better proxy without authentication",
                ours / self.cpu(MAIN, Nginx).min(self.cpu(MAIN, Haproxy)),
                1.0,
                0.75,
            ),
            (
                "The same, to HAProxy with JWT",
                ours / self.cpu(MAIN, HaproxyJwt),
                0.35,
                0.25,
            ),
            (
                "The same, to the Go proxy",
                ours / self.cpu(MAIN, Go),
                0.35,
                0.25,
            ),
            (
                "Added p99 at 1,000 requests/s, to nginx",
                p99(Ours) / p99(Nginx),
                1.25,
                1.0,
            ),
            (
                "Peak memory in the 4 KB run, MiB",
                self.of(MAIN, Ours, |turn| turn.peak_mebibytes),
                10.0,
                6.0,
            ),
            (
                "CPU per byte at 12 MB, to that at 1.2 MB",
                self.cpu("12 MB", Ours) / 10.0 / self.cpu("1.2 MB", Ours),
                1.2,
                1.0,
            ),
            ("Start to ready, ms", milliseconds_to_ready, 50.0, 20.0),
        ];
        println!("\n| Target | Measured | Must | Aim | Meets |\n|---|--:|--:|--:|---|");
        for (name, measured, must, aim) in targets
            .into_iter()
            .filter(|(_, measured, ..)| !measured.is_nan())
        {
            let meets = [(aim, "aim"), (must, "must")]
                .into_iter()
                .find(|(limit, _)| (0.0..=*limit).contains(&measured));
            println!(
                "| {name} | {measured:.2} | {must} | {aim} | {} |",
                meets.map_or("neither", |(_, which)| which)
            );
        }
    }

    pub(crate) fn chart(&self) -> String {
        let mut bars: Vec<_> = Contender::ALL[1..]
            .iter()
            .map(|who| (*who, self.cpu(MAIN, *who)))
            .collect();
        bars.sort_by(|a, b| a.1.total_cmp(&b.1));
        let longest = bars.last().unwrap().1;
        let rows = bars.iter().enumerate().map(|(row, (who, cpu))| {
            let (y, width, fill) = (48 + row * 32, cpu / longest * 380.0, if *who == Ours { "#0969da" } else { "#afb8c1" });
            format!(
                "<text x='220' y='{text_y}' text-anchor='end'>{}</text><rect x='230' y='{y}' width='{width:.0}' height='22' fill='{fill}'/>\
                 <text x='{:.0}' y='{text_y}'>{cpu:.1} µs</text>\n",
                who.name(),
                238.0 + width,
                text_y = y + 16,
            )
        });
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='216' font-family='sans-serif' font-size='14' fill='#1f2328'>\n\
             <rect width='700' height='216' fill='#fff'/><text x='16' y='28' font-weight='bold'>CPU time per 4 KB request (shorter is better)</text>\n{}</svg>\n",
            rows.collect::<String>()
        )
    }
}
