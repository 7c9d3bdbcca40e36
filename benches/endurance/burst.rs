//! Sixteen 12 MB reviews at once.

use std::sync::Barrier;

use integration::*;

pub(crate) fn run() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    assert_eq!(proxy.verdict(&stage.call()), "ok");
    let before = proxy.process.memory("VmRSS");
    let (call, together) = (
        stage
            .call_as("/validate", "apps")
            .body(review_of_size(12_500_000)),
        Barrier::new(16),
    );
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let mut connection = proxy.connect();
                together.wait();
                assert_eq!(connection.send(&call).verdict(), "ok");
            });
        }
    });
    // The pool of blocks shrinks by halves.
    eventually("the memory is back", || {
        proxy.process.memory("VmRSS") < before + 4.0
    });
    let (peak, after) = (proxy.process.memory("VmHWM"), proxy.process.memory("VmRSS"));
    println!(
        "burst: 16 reviews of 12.5 MB passed; {before:.1} MiB before, {peak:.1} at the peak, {after:.1} after"
    );
    assert_eq!(stage.webhook.take_requests().len(), 17);
    assert!(peak < 96.0);
}
