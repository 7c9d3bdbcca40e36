//! A webhook cannot tell a call through the aggregator from a direct one, and its answer survives the way back.

use integration::*;

use crate::front_proxy::FrontProxy;

const DENIAL: &str =
    r#"{"response":{"allowed":false,"status":{"message":"no <a href=\"/x\">links</a>"}}}"#;

fn plain() -> ScriptedWebhook {
    ScriptedWebhook::start(|exchange| exchange.answer("{}"))
}

/// What the webhook gets of a call through the aggregator.
#[track_caller]
fn arriving(settings: Value, target: &str) -> RequestHead {
    let webhook = plain();
    let front = FrontProxy::before(&webhook, settings);
    assert_eq!(front.send(&front.call(target)).verdict(), "ok");
    webhook.heads().remove(0)
}

#[test]
fn an_html_label_is_changed_only_where_the_aggregator_would_rewrite_the_body() {
    for (label, through_aggregator) in [
        ("text/html", "application/json"),
        ("text/html; charset=utf-8", "application/json"),
        ("text/html ;charset=utf-8", "application/json"),
        ("text/plain", "text/plain"),
    ] {
        let webhook = ScriptedWebhook::start(move |exchange| {
            exchange.body()?;
            let labelled = format!("\r\nContent-Type: {label}\r\n");
            exchange.write(Exchange::ok(DENIAL).replacen("\r\n", &labelled, 1))
        });
        for mode in ["enforce", "observe"] {
            let front = FrontProxy::before(&webhook, json!({"mode": mode}));
            let aggregated = front.send(&front.call("/validate"));
            let relabelled = aggregated.header("content-type").unwrap();
            assert!(
                relabelled.starts_with(through_aggregator),
                "{mode}: {relabelled}"
            );
            let direct = front.proxy.send(&front.stage.call());
            assert_eq!(direct.header("content-type"), Some(label));
            assert_eq!([aggregated.body, direct.body], [DENIAL; 2]);
        }
    }
}

#[test]
fn the_host_is_that_of_the_first_origin_or_of_the_one_that_the_group_names() {
    let origins = [
        "https://first.demo.svc:8443",
        "https://second.demo.svc:9443",
    ];
    for (mode, group, origins, host) in [
        (
            "enforce",
            "other.example",
            &origins[..],
            "first.demo.svc:8443",
        ),
        ("observe", "other.example", &origins, "first.demo.svc:8443"),
        (
            "enforce",
            "second.demo.webhook-auth-proxy.internal",
            &origins,
            "second.demo.svc:9443",
        ),
        (
            "enforce",
            "other.example",
            &["https://hook.demo.svc"],
            "hook.demo.svc:443",
        ),
    ] {
        let settings = json!({"mode": mode, "origins": origins, "aggregator": {"group": group}});
        let head = arriving(settings, "/validate");
        let hosts = head.headers.iter().filter(|(name, _)| name == "host");
        assert_eq!(hosts.map(|(_, value)| value).collect::<Vec<_>>(), [host]);
    }
}

#[test]
fn a_direct_call_keeps_its_own_host() {
    let webhook = plain();
    let front = FrontProxy::before(&webhook, json!({}));
    let mut call = front.stage.call();
    call.headers.retain(|(name, _)| name != "Host");
    assert_eq!(
        front.proxy.verdict(&call.header("Host", "alias.example")),
        "ok"
    );
    assert_eq!(webhook.heads()[0].header("host"), Some("alias.example"));
}

#[test]
fn a_pathless_hook_has_a_fourth_segment_that_the_webhook_never_sees() {
    for mode in ["enforce", "observe"] {
        for target in ["/webhook-auth-proxy-root?timeout=9s", "?timeout=9s"] {
            let head = arriving(json!({"mode": mode, "routes": [{"path": "/"}]}), target);
            assert_eq!(head.target, "/?timeout=9s");
            assert_eq!(head.header("x-webhook-auth-status"), Some("verified"));
        }
    }
}

#[test]
fn that_segment_means_nothing_in_a_direct_call() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"path": "/"}]}));
    let call = stage.call_as("/", "*").target("/webhook-auth-proxy-root");
    stage.assert_refused(&proxy, &call, "no_route");
}

#[test]
fn the_aggregators_own_headers_are_removed_unless_listed() {
    for mode in ["enforce", "observe"] {
        for listed in [&[][..], &["x-forwarded-for", "audit-id"]] {
            let head = arriving(json!({"mode": mode, "forwardHeaders": listed}), "/validate");
            let mut own: Vec<_> = head.headers.iter().map(|(name, _)| name.as_str()).collect();
            own.retain(|name| {
                ["x-remote-", "x-forwarded-", "audit-id"]
                    .iter()
                    .any(|start| name.starts_with(start))
            });
            assert_eq!(own, listed, "{mode}");
        }
    }
}

#[test]
fn the_aggregators_own_headers_are_no_reason_not_to_enforce() {
    let webhook = plain();
    let front = FrontProxy::before(&webhook, json!({"mode": "observe"}));
    assert_eq!(
        front
            .send(&front.call("/validate").header("X-Team", "a"))
            .verdict(),
        "ok"
    );
    assert_eq!(
        crate::caller_headers::dropped(&front.proxy, 0),
        json!({"x-team": true})
    );
}
