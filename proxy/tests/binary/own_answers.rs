//! An answer goes only to the caller whose request it answers, whatever else the webhook writes.

use std::sync::mpsc;

use integration::*;

const OWN: &str = "your own";
const STRAY: &str = "meant for someone else";

fn probe() -> Call {
    Call::new("GET", "/healthz")
}

fn of_another_subject(stage: &Stage) -> Call {
    let account = json!({"serviceaccount": {"name": "other"}});
    let claims =
        json!({"sub": "system:serviceaccount:kube-system:other", "kubernetes.io": account});
    stage.anonymous().token(&stage.token(claims))
}

/// Its second answer to a connection's first request comes at the worst moment: just after the next request.
fn answering_twice() -> ScriptedWebhook {
    let used = std::sync::Mutex::new(std::collections::HashSet::new());
    ScriptedWebhook::start(move |exchange| {
        let is_fresh = used.lock().unwrap().insert(exchange.head.connection);
        match (is_fresh, exchange.head.method.as_str()) {
            (true, "HEAD") => exchange.answer(""),
            (true, _) => exchange.answer(OWN),
            (false, _) => exchange.answer(STRAY),
        }
    })
}

fn connections(webhook: &ScriptedWebhook) -> Vec<usize> {
    webhook.heads().iter().map(|head| head.connection).collect()
}

#[test]
fn a_late_body_after_a_head_reaches_nobody() {
    let stage = Stage::default();
    for next in [stage.call(), probe()] {
        let webhook = ScriptedWebhook::start(|exchange| {
            if exchange.head.method != "HEAD" {
                return exchange.answer(OWN);
            }
            exchange.answer("")?;
            pause(0.3);
            exchange.write(Exchange::ok(STRAY))
        });
        let proxy = stage.start(webhook.settings(json!({})));
        let mut caller = proxy.connect();
        assert_eq!(caller.send(&Call::new("HEAD", "/healthz")).status, 200);
        assert_eq!(caller.send(&next).body, OWN, "{}", next.target);
        assert_eq!(connections(&webhook), [0, 1]);
    }
}

#[test]
fn a_second_answer_never_crosses_between_anonymous_and_verified_calls() {
    let stage = Stage::default();
    let conversion = Call::post("/convert", conversion_review(json!([])));
    for (mode, anonymous) in [
        ("enforce", probe()),
        ("enforce", conversion),
        ("observe", stage.anonymous()),
    ] {
        for calls in [[&anonymous, &stage.call()], [&stage.call(), &anonymous]] {
            let webhook = answering_twice();
            let proxy = stage.start(webhook.settings(json!({"mode": mode})));
            eventually("the keys are there", || proxy.metric("keys", &[]) > 0.0);
            // Not even on one connection: the aggregator's carries the calls of many users.
            let mut caller = proxy.connect();
            let bodies = calls.map(|call| caller.send(call).body);
            assert_eq!(bodies, [OWN; 2], "{mode} {}", anonymous.target);
        }
    }
}

#[test]
fn a_second_answer_never_reaches_another_anonymous_caller() {
    let (stage, webhook) = (Stage::default(), answering_twice());
    let proxy = stage.start(webhook.settings(json!({})));
    let mut stays = proxy.connect();
    assert_eq!(stays.send(&probe()).body, OWN);
    for _ in 0..3 {
        assert_eq!(proxy.send(&probe()).body, OWN);
    }
}

#[test]
fn verified_calls_share_a_connection_only_with_their_own_subject() {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| exchange.answer(OWN));
    let proxy = stage.start(webhook.settings(json!({})));
    let (one, other) = (stage.call(), of_another_subject(&stage));
    let mut caller = proxy.connect();
    for call in [&one, &other] {
        assert_eq!(caller.send(call).body, OWN);
    }
    for call in [&one, &other] {
        assert_eq!(proxy.send(call).body, OWN);
    }
    assert_eq!(connections(&webhook), [0, 1, 0, 1]);
}

#[test]
fn an_anonymous_caller_reuses_its_own_connection() {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| exchange.answer(OWN));
    let proxy = stage.start(webhook.settings(json!({})));
    let mut callers = [proxy.connect(), proxy.connect()];
    for turn in [0, 1, 0, 1] {
        assert_eq!(callers[turn].send(&probe()).body, OWN);
    }
    assert_eq!(connections(&webhook), [0, 1, 0, 1]);
}

#[test]
fn a_connection_is_not_reused_after_bytes_that_came_with_the_answer() {
    let stage = Stage::default();
    for extra in [Exchange::ok(STRAY), "HTTP/1.1 2".into(), "x".into()] {
        let bytes = Exchange::ok(OWN) + &extra;
        let webhook = ScriptedWebhook::start(move |exchange| {
            exchange.body()?;
            exchange.write(&bytes)
        });
        let proxy = stage.start(webhook.settings(json!({})));
        let mut caller = proxy.connect();
        for call in [stage.call(), stage.call(), probe(), probe()] {
            assert_eq!(caller.send(&call).body, OWN, "{extra}");
        }
        assert_eq!(connections(&webhook), [0, 1, 2, 3], "{extra}");
    }
}

#[test]
fn a_connection_is_not_reused_after_bytes_that_came_while_it_was_idle() {
    let stage = Stage::default();
    let (wrote, written) = mpsc::channel();
    let webhook = ScriptedWebhook::start(move |exchange| {
        exchange.answer(OWN)?;
        pause(0.3);
        let result = exchange.write(Exchange::ok(STRAY));
        let _ = wrote.send(());
        result
    });
    let proxy = stage.start(webhook.settings(json!({})));
    let mut caller = proxy.connect();
    for call in [stage.call(), stage.call(), probe(), probe()] {
        assert_eq!(caller.send(&call).body, OWN);
        written.recv().unwrap();
        pause(0.1);
    }
    assert_eq!(connections(&webhook), [0, 1, 2, 3]);
}
