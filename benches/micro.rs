use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, SystemTime},
};

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use http::{HeaderMap, header::AUTHORIZATION};
use integration::*;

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
                .verify(&keys, &mut Trail::default())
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

fn reviews(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("review");
    for size in [1_000, 4_000, 100_000, 12_000_000] {
        let body = review_of_size(size).into_bytes();
        group.throughput(Throughput::Bytes(body.len() as u64));
        group.bench_function(format!("{size}/skim"), |bencher| {
            bencher.iter(|| Review::skim(black_box(&body), Depth::Objects).unwrap())
        });
    }
}

criterion_group!(all, tokens, reviews);
criterion_main!(all);
