//! The aggregator refuses a redirect that a direct caller follows, so behind it the sidecar follows.

use integration::*;

use crate::front_proxy::FrontProxy;

/// Redirects `/validate` to `location`, with the query kept. Elsewhere it echoes the body.
fn redirecting(status: u16, location: &str) -> ScriptedWebhook {
    let location = location.to_owned();
    ScriptedWebhook::start(move |exchange| {
        let body = String::from_utf8(exchange.body()?).unwrap();
        if exchange.head.path() != "/validate" {
            return exchange.answer(&body);
        }
        let location = exchange.head.target.replacen("/validate", &location, 1);
        exchange.write(format!(
            "HTTP/1.1 {status} Moved\r\nLocation: {location}\r\nContent-Length: 5\r\n\r\nmoved"
        ))
    })
}

fn paths(webhook: &ScriptedWebhook) -> Vec<String> {
    webhook
        .heads()
        .iter()
        .map(|head| head.path().into())
        .collect()
}

fn two_routes(mode: &str) -> Value {
    json!({"mode": mode, "routes": [{"path": "/validate"}, {"path": "/other"}]})
}

#[track_caller]
fn assert_shown(proxy: &Proxy, to: &str) {
    let redirect = &proxy.status()["routes"][0]["redirect"];
    assert_eq!([&redirect["from"], &redirect["to"]], ["/validate", to]);
    assert!(redirect["lastSeen"].is_string(), "{redirect}");
}

#[test]
fn one_that_stays_on_its_route_is_followed_with_the_same_review_and_identity() {
    // Flask and Starlette write a whole URL, from the request's Host and the scheme that they see.
    for (mode, status, location) in [
        ("enforce", 307, "/validate/"),
        ("enforce", 308, "/validate/"),
        ("observe", 307, "/validate/"),
        ("enforce", 308, "https://hook.demo.svc:443/validate/"),
        ("enforce", 308, "https://hook.demo.svc/validate/"),
        ("enforce", 307, "http://hook.demo.svc:443/validate/"),
    ] {
        let webhook = redirecting(status, location);
        let front = FrontProxy::before(&webhook, json!({"mode": mode}));
        let call = front.call("/validate?timeout=9s");
        let answer = front.send(&call);
        assert_eq!(answer.status, 200, "{mode} {status} {location}");
        assert_eq!(answer.body.as_bytes(), call.body);

        let [first, second] = webhook.heads().try_into().unwrap();
        assert_eq!(
            [second.method, second.target],
            ["POST", "/validate/?timeout=9s"]
        );
        assert_eq!(first.headers, second.headers);
        assert_eq!(front.proxy.status()["routes"][0]["redirect"], Value::Null);
        assert_eq!(front.proxy.metric("requests_total", &[]), 1.0);
    }
}

#[test]
fn a_streamed_review_is_asked_for_again_and_then_followed() {
    let webhook = redirecting(308, "/validate/");
    let front = FrontProxy::before(&webhook, json!({}));
    let call = front.call("/validate").body(review_of_size(1_000_000));
    let first = front.send(&call);
    assert_eq!(
        (first.status, first.header("retry-after")),
        (502, Some("0"))
    );
    for _ in 0..2 {
        let retried = front.send(&call);
        assert_eq!(retried.status, 200);
        assert!(retried.body.as_bytes() == call.body);
    }
}

#[test]
fn one_to_another_route_is_not_followed_and_shows_in_the_status() {
    for mode in ["enforce", "observe"] {
        let webhook = redirecting(307, "/other");
        let front = FrontProxy::before(&webhook, two_routes(mode));
        assert_ne!(front.send(&front.call("/validate")).status, 200);
        assert_eq!(paths(&webhook), ["/validate"]);
        assert_shown(&front.proxy, "/other");
    }
}

#[test]
fn one_that_leaves_the_route_by_a_detour_or_drops_the_body_is_not_followed() {
    for (status, location) in [
        (307, "/validate/../other"),
        (307, "/validate/%2e%2e/other"),
        (301, "/validate/"),
        (302, "/validate/"),
        (303, "/validate/"),
    ] {
        let webhook = redirecting(status, location);
        let routes = json!([{"prefix": "/validate"}, {"path": "/other"}]);
        let front = FrontProxy::before(&webhook, json!({"routes": routes}));
        assert_ne!(front.send(&front.call("/validate")).status, 200);
        assert_eq!(paths(&webhook), ["/validate"], "{status} {location}");
    }
}

#[test]
fn a_review_never_goes_to_another_server() {
    let other = ScriptedWebhook::start(|exchange| exchange.answer("{}"));
    let webhook = redirecting(307, &format!("http://{}/validate/", other.address));
    let front = FrontProxy::before(&webhook, json!({}));
    front.send(&front.call("/validate"));
    assert_eq!(paths(&webhook)[0], "/validate");
    assert!(other.heads().is_empty());
}

#[test]
fn a_circle_of_redirects_ends() {
    let webhook = redirecting(307, "/validate");
    let front = FrontProxy::before(&webhook, json!({}));
    assert_ne!(front.send(&front.call("/validate?timeout=5s")).status, 200);
    // Go's client gives up after ten.
    assert!((1..=11).contains(&webhook.heads().len()));
}

#[test]
fn a_direct_caller_gets_every_redirect_unchanged() {
    for (status, location) in [(307, "/validate/"), (308, "/validate/"), (302, "/other")] {
        let webhook = redirecting(status, location);
        let front = FrontProxy::before(&webhook, two_routes("enforce"));
        for size in [1_000, 1_000_000] {
            let answer = front
                .proxy
                .send(&front.stage.call().body(review_of_size(size)));
            assert_eq!(
                (
                    answer.status,
                    answer.header("location"),
                    answer.body.as_str()
                ),
                (status, Some(location), "moved")
            );
        }
        assert_eq!(paths(&webhook), ["/validate"; 2]);
    }
}

#[test]
fn a_direct_calls_redirect_to_another_route_shows_before_the_hook_is_moved() {
    let (stage, webhook) = (Stage::default(), redirecting(308, "/other"));
    let proxy = stage.start(webhook.settings(two_routes("observe")));
    // Until then the API server has no credential.
    assert_eq!(proxy.send(&stage.anonymous()).status, 308);
    assert_shown(&proxy, "/other");
    assert_eq!(proxy.status()["routes"][1]["redirect"], Value::Null);
}

#[test]
fn observe_follows_for_a_call_that_enforce_would_refuse() {
    let webhook = redirecting(308, "/validate/");
    let settings = json!({"mode": "observe", "aggregator": {"names": ["another-name"]}});
    let front = FrontProxy::before(&webhook, settings);
    for size in [1_000, 1_000_000] {
        let call = front.call("/validate").body(review_of_size(size));
        let answer = front.send(&call);
        assert_eq!(answer.status, 200, "{size}: {}", answer.body);
        assert!(answer.body.as_bytes() == call.body);
    }
    eventually("both are counted, and the budget is free", || {
        front.proxy.metric("requests_total", &["observed"]) == 2.0
            && front.proxy.metric("buffered_bytes", &[]) == 0.0
    });
}
