//! Steady calls to a Node webhook while keys, certificates and the configuration rotate.

use std::{
    process::Command,
    sync::{
        RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use integration::*;

const WORKERS: u64 = 8;
const BUSY: Duration = Duration::from_secs(4);
/// Around the proxy's own 3 s and Node's 5 s, where a close and a new call could race.
const LULLS: [f32; 6] = [0.0, 5.0, 0.0, 3.0, 6.0, 0.0];
const MAX_GROWTH_MEBIBYTES: f64 = 1.0;

struct Soak {
    stage: Stage,
    proxy: Proxy,
    key: RwLock<SigningKey>,
    requests: AtomicU64,
}

pub(crate) fn run(min_requests: u64, min_seconds: u64) {
    let (stage, port) = (Stage::default(), free_port());
    let _webhook = Daemon::start(
        Command::new("node")
            .arg(repository("integration/node/webhook.mjs"))
            .arg(port.to_string()),
    )
    .listening_on(port);
    let settings = |round: usize| {
        let routes = json!([{"path": "/validate"}, {"path": format!("/spare-{}", round % 2)}]);
        json!({"upstream": {"url": format!("http://127.0.0.1:{port}")}, "routes": routes, "limits": {"maxBufferedSize": (64 << 20) + round}})
    };
    let key = RwLock::new(SigningKey::new(Algorithm::ES256).unwrap());
    stage.issuer.publish(&[&key.read().unwrap()]);
    let soak = Soak {
        proxy: stage.start(settings(0)),
        stage,
        key,
        requests: AtomicU64::new(0),
    };
    let mut connections: Vec<_> = (0..WORKERS).map(|_| soak.proxy.connect()).collect();

    let (start, mut memory) = (Instant::now(), Vec::new());
    while soak.requests.load(Relaxed) < min_requests
        || start.elapsed().as_secs() < min_seconds
        || memory.len() < 4
    {
        assert!(
            start.elapsed().as_secs() < 3600,
            "the soak is too slow to finish"
        );
        let round = memory.len() + 1;
        std::thread::scope(|scope| {
            for connection in &mut connections {
                scope.spawn(|| soak.work(connection));
            }
            pause(1.0);
            soak.stage.configure(settings(round));
            soak.stage
                .files
                .put_pair("tls", &soak.stage.ca.issue(&["hook.demo.svc"]).unwrap());
            soak.rotate_key();
        });
        memory.push(soak.proxy.process.memory("VmRSS"));
        pause(LULLS[round % LULLS.len()]);
    }

    let (requests, rounds) = (soak.requests.load(Relaxed), memory.len() as f64);
    let (warm, last) = (memory[memory.len() / 4], memory[memory.len() - 1]);
    let seconds = start.elapsed().as_secs();
    println!(
        "soak: {requests} requests in {seconds} s, {rounds} rotations of each; {warm:.1} MiB after the first quarter, {last:.1} at the end"
    );
    assert_eq!(soak.proxy.metric("requests_total", &[]), requests as f64);
    for component in ["config", "certificate"] {
        assert_eq!(
            soak.proxy.metric("reloads_total", &[component, "success"]),
            rounds
        );
    }
    assert!(last - warm < MAX_GROWTH_MEBIBYTES, "{memory:?}");
}

impl Soak {
    /// The new key signs at once, and the one before the last is withdrawn.
    fn rotate_key(&self) {
        let (next, mut current) = (
            SigningKey::new(Algorithm::ES256).unwrap(),
            self.key.write().unwrap(),
        );
        self.stage.issuer.publish(&[&current, &next]);
        *current = next;
    }

    /// Any failed request or wrong verdict ends the run.
    fn work(&self, connection: &mut Connection) {
        let (start, stage) = (Instant::now(), &self.stage);
        while start.elapsed() < BUSY {
            let signed = |path, group| {
                stage.anonymous().token(
                    &self
                        .key
                        .read()
                        .unwrap()
                        .sign(&stage.claims(path, group))
                        .unwrap(),
                )
            };
            let valid = signed("/validate", "apps");
            let others = [
                (valid.clone().body(review_of_size(50_000)), "ok"),
                (stage.anonymous(), "missing_token"),
                (signed("/other", "*"), "wrong_audience"),
                (signed("/validate", "batch"), "group_not_attested"),
            ];
            for (call, expected) in std::iter::repeat_n((&valid, "ok"), 16)
                .chain(others.iter().map(|(call, expected)| (call, *expected)))
            {
                let answer = connection.send(call);
                assert_eq!(answer.verdict(), expected);
                assert!(
                    expected != "ok" || answer.body.contains(r#""warnings":["verified"]"#),
                    "{answer:?}"
                );
                if self.requests.fetch_add(1, Relaxed).is_multiple_of(1000) {
                    *connection = self.proxy.connect();
                }
            }
        }
    }
}
