//! Answers that the API server takes from a webhook pass, and broken ones never look whole.
//! `integration/tests/real/answers` compares many more with Go's client.

use std::io;

use integration::*;

/// What the caller gets when the webhook writes these bytes and keeps its connection open.
fn relayed(stage: &Stage, bytes: String) -> io::Result<Answer> {
    let webhook = ScriptedWebhook::start(move |exchange| {
        exchange.body()?;
        exchange.write(&bytes)
    });
    let proxy = stage.start(webhook.settings(json!({})));
    send_while_reading(
        &stage.ca,
        &proxy,
        &stage.call().target("/validate?timeout=5s"),
    )
}

#[track_caller]
fn passes(head: &str) -> Answer {
    let bytes = format!("{head}Content-Length: 2\r\n\r\n{{}}");
    let answer = relayed(&Stage::default(), bytes).unwrap();
    assert_eq!((answer.status, answer.body.as_str()), (200, "{}"));
    answer
}

/// A status line, and so many headers with values of this size.
fn head_with(count: usize, size: usize) -> String {
    let headers = (0..count).map(|number| format!("X-{number:04}: {}\r\n", "v".repeat(size)));
    format!("HTTP/1.1 200 OK\r\n{}", headers.collect::<String>())
}

fn numbered_headers(answer: &Answer) -> usize {
    let names = answer.headers.iter().map(|(name, _)| name);
    names.filter(|name| name.starts_with("x-")).count()
}

#[test]
fn a_folded_header_passes_on_one_line() {
    let answer = passes("HTTP/1.1 200 OK\r\nX-Long: one\r\n two\r\n\tthree\r\n");
    let words: Vec<_> = answer
        .header("x-long")
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(words, ["one", "two", "three"]);
}

#[test]
fn a_space_before_a_colon_passes() {
    passes("HTTP/1.1 200 OK\r\nX-Spaced : 1\r\n");
}

#[test]
fn two_spaces_in_the_status_line_pass() {
    passes("HTTP/1.1  200  OK\r\n");
}

#[test]
fn an_answer_may_have_1024_headers_in_256_kib() {
    // Its length is one more header.
    for (count, size) in [(150, 1), (1023, 1), (1023, 240), (1, 255 << 10)] {
        assert_eq!(numbered_headers(&passes(&head_with(count, size))), count);
    }
}

#[test]
fn an_answer_with_more_is_the_webhooks_failure() {
    let stage = Stage::default();
    for (count, size) in [(1024, 1), (1, 1 << 20)] {
        let bytes = head_with(count, size) + "Content-Length: 0\r\n\r\n";
        let verdict = relayed(&stage, bytes).unwrap().verdict();
        assert_eq!(verdict, "upstream_unavailable", "{count} of {size}");
    }
}

#[test]
fn the_part_before_a_broken_chunk_is_never_a_whole_answer() {
    let stage = Stage::default();
    for rest in [
        "\r\nzz\r\nmore\r\n0\r\n\r\n",
        "\r\n\r\n\r\n",
        "\r\n;x\r\n\r\n",
        "\r\n-4\r\nmore\r\n0\r\n\r\n",
        "\r\n10000000000000000\r\n\r\n",
        "and more\r\n0\r\n\r\n",
    ] {
        let bytes = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{{}}{rest}");
        // The connection is cut if the head has gone out already.
        let verdict = relayed(&stage, bytes).map(|answer| answer.verdict());
        assert!(
            matches!(verdict.as_deref(), Err(_) | Ok("upstream_unavailable")),
            "{rest:?}: {verdict:?}"
        );
    }
}

/// The review is larger than all the sockets' buffers on its way, so neither side can finish alone.
fn assert_echoed(mode: &str, call: impl Fn(&Stage) -> Call) {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| {
        let length = exchange.head.header("content-length").unwrap().to_owned();
        exchange.write(format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"
        ))?;
        loop {
            match exchange.piece(32 << 10)? {
                piece if piece.is_empty() => return Ok(()),
                piece => exchange.write(piece)?,
            }
        }
    });
    let proxy = stage.start(webhook.settings(json!({"mode": mode})));
    eventually("the keys are there", || proxy.metric("keys", &[]) > 0.0);
    for size in [300_000, 16_000_000] {
        let call = call(&stage)
            .target("/validate?timeout=20s")
            .body(review_of_size(size));
        let answer = send_while_reading(&stage.ca, &proxy, &call).unwrap();
        assert_eq!(answer.verdict(), "ok", "{mode} {size}");
        assert!(answer.body.as_bytes() == call.body, "{mode} {size}");
    }
    eventually("the budget is free", || {
        proxy.metric("buffered_bytes", &[]) == 0.0
    });
}

#[test]
fn a_webhook_may_echo_a_streamed_review_while_it_reads() {
    assert_echoed("enforce", Stage::call);
    assert_echoed("observe", Stage::call);
}

#[test]
fn a_webhook_may_echo_a_held_review_while_it_reads() {
    assert_echoed("enforce", crate::limits::held);
    assert_echoed("observe", crate::limits::held);
}

#[test]
fn a_webhook_may_echo_an_unverified_review_while_it_reads() {
    assert_echoed("observe", Stage::anonymous);
}
