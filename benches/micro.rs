#[path = "compare/pod.rs"]
mod pod;

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, SystemTime},
};

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use http::{HeaderMap, header::AUTHORIZATION};
use integration::*;
use serde::de::IgnoredAny;

const ISSUER: &str = "https://issuer.example";

fn tokens(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("token");
    for algorithm in [
        Algorithm::RS256,
        Algorithm::ES256,
        Algorithm::ES384,
        Algorithm::ES512,
    ] {
        let key = SigningKey::new(algorithm).unwrap();
        let token = key.sign(&webhook_claims(ISSUER, ORIGIN, "apps")).unwrap();
        let headers =
            HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().unwrap())]);
        let jwks = json!({"keys": [key.jwk()]}).to_string();
        let fresh_set = || {
            [Arc::new(KeySet::new(
                vec![ISSUER.into()],
                Jwks::parse(jwks.as_bytes()).unwrap().keys,
                SystemTime::now(),
            ))]
        };
        let verify = |sets: &[Arc<KeySet>]| {
            let keys = Keys {
                sets,
                max_age: Duration::MAX,
                now: SystemTime::now(),
            };
            Bearer::from_headers(black_box(&headers))
                .unwrap()
                .unwrap()
                .verify(&keys, |_| true, &mut Trail::default())
                .unwrap()
        };
        group.bench_function(format!("{algorithm:?}/new"), |bencher| {
            bencher.iter_batched_ref(fresh_set, |sets| verify(sets), BatchSize::SmallInput)
        });
        let sets = fresh_set();
        group.bench_function(format!("{algorithm:?}/remembered"), |bencher| {
            bencher.iter(|| verify(&sets))
        });
    }
}

/// A ConfigMap of HTML, in which Go writes every `<` and `>` as an escape.
fn review_of_escapes(size: usize) -> String {
    let line = r"\u003cli\u003e\u003cb\u003eitem\u003c/b\u003e of a list\u003c/li\u003e\n";
    let patch = json!({"request": {"object": {"data": {"page": "HERE"}}}});
    merged(review("", "ConfigMap"), patch)
        .to_string()
        .replace("HERE", &line.repeat(size / line.len()))
}

fn reviews(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("review");
    let bodies = [1_000, 4_000, 100_000, 12_000_000]
        .map(|size| (size.to_string(), review_of_size(size)))
        .into_iter()
        .chain([4_000, 1_200_000].map(|size| (format!("pod-{size}"), pod::pod_review(size))))
        .chain([("escapes".into(), review_of_escapes(12_000_000))]);
    for (name, body) in bodies {
        group.throughput(Throughput::Bytes(body.len() as u64));
        for (label, depth) in [("envelope", Depth::Envelope), ("objects", Depth::Objects)] {
            group.bench_function(format!("{name}/{label}"), |bencher| {
                bencher.iter(|| Review::skim(black_box(body.as_bytes()), depth).unwrap())
            });
        }
        group.bench_function(format!("{name}/serde_json"), |bencher| {
            bencher.iter(|| serde_json::from_str::<IgnoredAny>(black_box(&body)).unwrap())
        });
    }
}

criterion_group!(all, tokens, reviews);
criterion_main!(all);
