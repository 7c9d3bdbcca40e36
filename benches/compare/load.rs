//! One turn: a warm-up, a run at full speed, and a run at a fixed rate. Every request is accounted for.

use std::{fs, process::Command, sync::OnceLock, time::Instant};

use integration::*;

use crate::{
    contender::{Bench, Contender},
    scenario::{Scenario, Shape},
};

const CONNECTIONS: usize = 16;
/// Eight times what the proxy remembers, so that none of them is ever found again.
const TOKENS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub cpu_microseconds: f64,
    pub per_second: f64,
    pub peak_mebibytes: f64,
    /// At the end, without the program's code, which the kernel shares and can evict.
    pub heap_mebibytes: f64,
    /// In microseconds. Not a number where they cannot be measured.
    pub p50: f64,
    pub p99: f64,
}

struct Load<'a> {
    bench: &'a Bench,
    scenario: &'a Scenario,
    url: String,
    token: String,
    body_file: String,
    body_size: usize,
}

pub(crate) fn take_turn(bench: &Bench, scenario: &Scenario, contender: Contender) -> Turn {
    let (process, port) = bench.start(contender, scenario);
    let (stage, body) = (&bench.stage, review_of_size(scenario.bytes));
    let claims = stage.claims("/validate", "apps");
    let signer =
        (scenario.shape == Shape::Refusal).then(|| SigningKey::new(Algorithm::RS256).unwrap());
    let token = signer
        .as_ref()
        .unwrap_or(&stage.key)
        .sign_text(&stage.key.header().to_string(), &claims.to_string())
        .unwrap();
    fs::write(stage.files.path("review.json"), &body).unwrap();
    let url = format!("https://127.0.0.1:{port}/validate?timeout=30s");
    let load = Load {
        bench,
        scenario,
        url,
        token,
        body_file: stage.files.arg("review.json"),
        body_size: body.len(),
    };
    load.h2load(CONNECTIONS.max(scenario.requests / 20), CONNECTIONS, &[]);
    let tokens = (scenario.shape == Shape::NewToken).then(|| token_file(stage));

    let cpu = || process.as_ref().map_or(f64::NAN, cpu_microseconds);
    let (cpu_before, start) = (cpu(), Instant::now());
    let requests = tokens.map_or_else(
        || load.h2load(scenario.requests, CONNECTIONS, &[]),
        |file| load.wrk(file),
    ) as f64;
    let (cpu_microseconds, per_second) = (
        (cpu() - cpu_before) / requests,
        requests / start.elapsed().as_secs_f64(),
    );
    let (p50, p99) = if tokens.is_some() {
        (f64::NAN, f64::NAN)
    } else {
        load.latency()
    };
    let [peak_mebibytes, heap_mebibytes] = ["VmHWM", "RssAnon"].map(|field| {
        process
            .as_ref()
            .map_or(f64::NAN, |process| process.memory(field))
    });
    Turn {
        cpu_microseconds,
        per_second,
        peak_mebibytes,
        heap_mebibytes,
        p50,
        p99,
    }
}

/// User and system time of all its threads, from the scheduler's own count.
fn cpu_microseconds(process: &Daemon) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
    let counts =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    counts
        .map(|count| count.split(' ').next().unwrap().parse::<f64>().unwrap() / 1000.0)
        .sum()
}

fn token_file(stage: &Stage) -> &'static String {
    static FILE: OnceLock<String> = OnceLock::new();
    let token = |_| stage.key.sign(&stage.claims("/validate", "apps")).unwrap() + "\n";
    FILE.get_or_init(|| {
        stage
            .files
            .put("tokens.txt", (0..TOKENS).map(token).collect::<String>())
    })
}

impl Load<'_> {
    fn h2load(&self, requests: usize, connections: usize, extra: &[&str]) -> usize {
        let mut command = Command::new("h2load");
        command.args([
            "--h1",
            // Left a choice, the servers would not all do the same work.
            "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
            "--groups=X25519",
            "--connection-inactivity-timeout=60",
            "-d",
            &self.body_file,
        ]);
        command.args([
            "-n",
            &requests.to_string(),
            "-c",
            &connections.to_string(),
            "-H",
            "Content-Type: application/json",
        ]);
        command
            .args(["-H", &format!("Authorization: Bearer {}", self.token)])
            .args(extra);
        if self.scenario.shape == Shape::NewConnection {
            command.args(["-H", "Connection: close"]);
        }
        let output = run(command.arg(&self.url), "").succeeds();
        let (passed, refused) = if self.scenario.shape == Shape::Refusal {
            (0, requests)
        } else {
            (requests, 0)
        };
        assert_contains(
            &output,
            &[&format!(
                "status codes: {passed} 2xx, 0 3xx, {refused} 4xx, 0 5xx"
            )],
        );
        assert_eq!(
            self.bench.take_received(),
            (passed, passed * self.body_size),
            "requests and bytes at the webhook"
        );
        requests
    }

    fn wrk(&self, token_file: &str) -> usize {
        let mut command = Command::new("wrk");
        command
            .args(["-t1", &format!("-c{CONNECTIONS}"), "-d2s", "-s"])
            .arg(repository("benches/peers/tokens.lua"));
        let output = run(
            command.args([&self.url, "--", token_file, &self.body_file]),
            "",
        )
        .succeeds();
        let result: Vec<usize> = output
            .rsplit("result")
            .next()
            .unwrap()
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect();
        // It stops by the clock, with some requests still on their way.
        pause(0.2);
        let (forwarded, _) = self.bench.take_received();
        assert!(
            result[1] == 0 && (result[0]..=result[0] + CONNECTIONS).contains(&forwarded),
            "{output}"
        );
        forwarded
    }

    /// h2load paces each connection with a timer of 10 ms or more, and starts them spread over one such tick.
    fn latency(&self) -> (f64, f64) {
        let (rate, seconds) = self.scenario.fixed_rate;
        let (connections, log) = (
            rate.div_ceil(100),
            self.bench.stage.files.path("latency.tsv"),
        );
        let _ = fs::remove_file(&log);
        let pacing = [
            &format!("--rps={}", rate / connections),
            "--rate=1",
            &format!("--rate-period={}ms", 10 / connections),
        ];
        self.h2load(
            rate * seconds,
            connections,
            &[&pacing[..], &["--log-file", log.to_str().unwrap()]].concat(),
        );
        let log = fs::read_to_string(log).unwrap();
        // The first tenth waits behind handshakes and new connections to the webhook.
        let settled = log.lines().skip(rate * seconds / 10);
        let mut latencies: Vec<f64> = settled
            .map(|line| line.split('\t').nth(2).unwrap().parse().unwrap())
            .collect();
        latencies.sort_by(f64::total_cmp);
        (
            latencies[latencies.len() / 2],
            latencies[latencies.len() * 99 / 100],
        )
    }
}
