//! A Go caller with the API server's pooling calls a Node webhook, beside impostors and a flood of silent
//! connections, while keys, certificates and the configuration rotate.

use std::{
    process::Command,
    sync::RwLock,
    time::{Duration, Instant},
};

use integration::*;
use serde::Deserialize;

use crate::flood::{self, Flood};

const BUSY: Duration = Duration::from_secs(4);
/// In seconds: past `handshakeTimeout`, and around the proxy's own 3 s and Node's 5 s, where a close and a call could race.
const LULLS: [u32; 8] = [15, 0, 15, 5, 0, 3, 6, 0];
const HANDSHAKE_TIMEOUT_SECONDS: f64 = 10.0;
const MIN_ROUNDS: usize = 4;
const MAX_GROWTH_MEBIBYTES: f64 = 2.0;
const VERIFIED: &str = r#""warnings":["verified"]"#;

struct Soak {
    stage: Stage,
    proxy: Proxy,
    webhook_port: u16,
    key: RwLock<SigningKey>,
}

/// What the Go caller prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    calls: u64,
    retries: u64,
    spares: u64,
    longest_spare_seconds: f64,
}

struct Round {
    caller: Summary,
    other_calls: u64,
    anonymous_connections: f64,
    memory: f64,
}

pub(crate) fn run(min_calls: u64, min_seconds: u64) {
    let webhook_port = free_port();
    let _webhook = Daemon::start(
        Command::new("node")
            .arg(repository("integration/node/webhook.mjs"))
            .arg(webhook_port.to_string()),
    )
    .listening_on(webhook_port);
    let soak = Soak::start(webhook_port);
    let flood = Flood::start(soak.proxy.address());

    let (start, mut rounds, mut calls) = (Instant::now(), Vec::new(), 0);
    while calls < min_calls || start.elapsed().as_secs() < min_seconds || rounds.len() < MIN_ROUNDS
    {
        assert!(
            start.elapsed().as_secs() < 3600,
            "the soak is too slow to finish"
        );
        let round = soak.round(rounds.len());
        calls += round.caller.calls;
        rounds.push(round);
    }
    println!(
        "soak: {calls} calls in {} s, none failed, beside {} silent connections from {} addresses",
        start.elapsed().as_secs(),
        flood.stop(),
        flood::ADDRESSES
    );
    soak.check(&rounds);
}

fn settings(webhook_port: u16, generation: usize) -> Value {
    json!({
        "upstream": {"url": format!("http://127.0.0.1:{webhook_port}")},
        "routes": [{"path": "/validate"}, {"path": format!("/spare-{}", generation % 2)}],
        "limits": {"maxBufferedSize": (64 << 20) + generation},
    })
}

impl Soak {
    fn start(webhook_port: u16) -> Self {
        let (stage, key) = (Stage::default(), SigningKey::new(Algorithm::ES256).unwrap());
        stage.issuer.publish(&[&key]);
        stage.files.put("review.json", stage.anonymous().body);
        let soak = Self {
            proxy: stage.start(settings(webhook_port, 0)),
            stage,
            webhook_port,
            key: RwLock::new(key),
        };
        soak.write_token();
        soak
    }

    fn round(&self, index: usize) -> Round {
        let (caller, other_calls, anonymous_connections) = std::thread::scope(|scope| {
            let caller = scope.spawn(|| self.call_as_api_server(LULLS[index % LULLS.len()]));
            let others = scope.spawn(|| self.call_as_others());
            pause(1.0);
            // Not at the round's end, when the last burst has just displaced some of the flood.
            let anonymous = self.proxy.metric("connections", &["anonymous"]);
            self.rotate(index + 1);
            (caller.join().unwrap(), others.join().unwrap(), anonymous)
        });
        Round {
            caller,
            other_calls,
            anonymous_connections,
            memory: self.proxy.process.memory("VmRSS"),
        }
    }

    /// The new key signs at once, and the one before the last is withdrawn.
    fn rotate(&self, generation: usize) {
        let stage = &self.stage;
        stage.configure(settings(self.webhook_port, generation));
        let certificate = stage.ca.issue(&["hook.demo.svc"]).unwrap();
        stage.files.put_pair("tls", &certificate);
        let next = SigningKey::new(Algorithm::ES256).unwrap();
        stage.issuer.publish(&[&self.key.read().unwrap(), &next]);
        *self.key.write().unwrap() = next;
        self.write_token();
    }

    fn token(&self, path: &str, group: &str) -> String {
        let claims = self.stage.claims(path, group);
        self.key.read().unwrap().sign(&claims).unwrap()
    }

    fn write_token(&self) {
        self.stage.files.put("token", self.token("/validate", "*"));
    }

    /// Go keeps a spare connection only while its pool of 25 has room, so each round has a new caller.
    /// The first burst leaves spares in the pool. The second, after the lull, uses them all and dials more.
    fn call_as_api_server(&self, lull: u32) -> Summary {
        let (files, address) = (&self.stage.files, self.proxy.address());
        let output = Command::new("caller")
            .args(["-url", &format!("https://{address}/validate")])
            .args(["-server-name", "hook.demo.svc", "-ca", &files.arg("ca.crt")])
            .args(["-token-file", &files.arg("token")])
            .args(["-body-file", &files.arg("review.json"), "-expect", VERIFIED])
            .args(["-concurrency", "8", "-duration", &format!("{BUSY:?}")])
            .args(["-burst", "24", "-lull", &format!("{lull}s"), "-burst", "64"])
            .output()
            .expect("cannot run caller; benches/run builds it");
        assert!(
            output.status.success(),
            "calls failed: {}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// A named group's larger review, and three impostors. Returns the number of calls.
    fn call_as_others(&self) -> u64 {
        let signed = |path, group| self.stage.anonymous().token(&self.token(path, group));
        let (larger, mut connection) = (review_of_size(50_000), self.proxy.connect());
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < BUSY {
            for (call, expected) in [
                (signed("/validate", "apps").body(larger.as_str()), "ok"),
                (self.stage.anonymous(), "missing_token"),
                (signed("/other", "*"), "wrong_audience"),
                (signed("/validate", "batch"), "group_not_attested"),
            ] {
                let answer = connection.send(&call);
                assert_eq!(answer.verdict(), expected);
                assert_eq!(answer.body.contains(VERIFIED), expected == "ok");
                count += 1;
            }
        }
        count
    }

    fn check(&self, rounds: &[Round]) {
        let total = |of: fn(&Round) -> u64| rounds.iter().map(of).sum::<u64>();
        let most = |of: fn(&Round) -> f64| rounds.iter().map(of).fold(0.0, f64::max);
        let retries = total(|round| round.caller.retries);
        let others = total(|round| round.other_calls);
        let longest_spare = most(|round| round.caller.longest_spare_seconds);
        let memory: Vec<_> = rounds.iter().map(|round| round.memory).collect();
        let (warm, last) = (memory[memory.len() / 4], memory[memory.len() - 1]);
        println!(
            "soak: {retries} retries; {} spare connections used, after up to {longest_spare:.0} s; {others} other calls, 3 in 4 of them impostors'",
            total(|round| round.caller.spares)
        );
        println!(
            "soak: {} rotations of each; {warm:.1} MiB after the first quarter, {last:.1} at the end",
            rounds.len()
        );

        assert!(
            longest_spare > HANDSHAKE_TIMEOUT_SECONDS,
            "no spare connection outlived handshakeTimeout"
        );
        assert!(
            most(|round| round.anonymous_connections) > 1000.0,
            "the flood never reached the limit"
        );
        assert!(
            self.proxy.metric("connections_dropped_total", &["evicted"]) > 0.0,
            "the flood displaced nobody"
        );
        assert_eq!(
            self.proxy.metric("requests_total", &[]),
            (total(|round| round.caller.calls) + retries + others) as f64
        );
        for component in ["config", "certificate"] {
            assert_eq!(
                self.proxy.metric("reloads_total", &[component, "success"]),
                rounds.len() as f64
            );
        }
        assert!(last - warm < MAX_GROWTH_MEBIBYTES, "{memory:?}");
    }
}
