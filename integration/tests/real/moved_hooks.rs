//! A webhook that works when the API server calls it directly still works once its hook goes through the aggregator.

use std::io;

use integration::*;

use crate::site::Site;

/// Allows all but the name `forbidden`, with a warning that repeats the sidecar's verdict on the caller.
fn decide(exchange: &mut Exchange, content_type: &str) -> io::Result<()> {
    let review: Value = serde_json::from_slice(&exchange.body()?)?;
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": review["request"]["name"] != "forbidden",
        // What the aggregator would rewrite in a page.
        "status": {"message": "see <a href='/rules'>the rules</a>"},
        "warnings": [format!("called {}", exchange.head.header("x-webhook-auth-status").unwrap())],
    });
    let body = json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response});
    let labelled = format!("\r\nContent-Type: {content_type}\r\n");
    exchange.write(Exchange::ok(&body.to_string()).replacen("\r\n", &labelled, 1))
}

/// The sidecar observes, so that it takes direct calls too. Only those through the aggregator are verified.
struct Scene {
    site: Site,
    _proxy: Proxy,
}

impl Scene {
    fn before(webhook: &ScriptedWebhook, route: &str) -> Self {
        let mut site = Site::new();
        site.start_cluster();
        site.cluster.must("create rolebinding hook -n kube-system --role extension-apiserver-authentication-reader --serviceaccount demo:hook");
        let settings = json!({"mode": "observe", "aggregator": {"group": AGGREGATOR_GROUP}, "routes": [{"path": route}]});
        let proxy = site.launch_proxy(webhook.settings(settings)).ready();
        eventually("it has the front-proxy CA", || {
            proxy.status()["aggregator"]["hasCa"] == true
        });
        site.cluster
            .register_api_service(site.port, Some(&site.stage.ca));
        Self {
            site,
            _proxy: proxy,
        }
    }

    fn call_directly(&self, path: &str, hook: Value) {
        self.site.register("Validating", path, hook);
        self.site
            .cluster
            .eventually_says("called unverified")
            .succeeds();
    }

    /// Returns once the API server has taken up the change, whether or not its calls then succeed.
    fn move_hook(&self, webhook: &ScriptedWebhook, path: &str, hook: Value) {
        let cluster = &self.site.cluster;
        cluster.apply(configuration(
            "Validating",
            "demo",
            aggregated_client_config(path),
            hook,
        ));
        eventually("a call comes through the aggregator", || {
            cluster.try_write("probe");
            let last = webhook.heads().pop();
            last.is_some_and(|head| head.header("x-webhook-auth-credential") == Some("aggregator"))
        });
    }

    #[track_caller]
    fn assert_denies(&self) {
        let denial = ["denied the request", "see <a href='/rules'>the rules</a>"];
        self.site.cluster.try_write("forbidden").fails_with(&denial);
    }
}

#[test]
fn a_denial_labelled_as_html_still_denies_under_a_hook_that_fails_open() {
    let webhook = ScriptedWebhook::start(|exchange| decide(exchange, "text/html; charset=utf-8"));
    let (scene, hook) = (
        Scene::before(&webhook, "/validate"),
        json!({"failurePolicy": "Ignore"}),
    );
    scene.call_directly("/validate", hook.clone());
    scene.assert_denies();
    scene.move_hook(&webhook, "/validate", hook);
    scene.assert_denies();
}

#[test]
fn the_webhook_sees_the_host_and_the_headers_of_a_direct_call() {
    let webhook = ScriptedWebhook::start(|exchange| decide(exchange, "application/json"));
    let scene = Scene::before(&webhook, "/validate");
    let last_headers = || {
        let mut headers = webhook.heads().pop().unwrap().headers;
        headers
            .retain(|(name, _)| !name.starts_with("x-webhook-auth-") && name != "content-length");
        // The API server names itself only in a direct call.
        headers.retain(|(name, _)| name != "user-agent");
        headers.sort();
        headers
    };
    scene.call_directly("/validate", json!({}));
    let direct = last_headers();
    assert!(
        direct.contains(&("host".into(), scene.site.host())),
        "{direct:?}"
    );
    scene.move_hook(&webhook, "/validate", json!({}));
    assert_eq!(last_headers(), direct);
}

#[test]
fn a_hook_without_a_path_may_take_six_seconds() {
    let webhook = ScriptedWebhook::start(|exchange| {
        pause(6.0);
        decide(exchange, "application/json")
    });
    let scene = Scene::before(&webhook, "/");
    scene.move_hook(
        &webhook,
        "/webhook-auth-proxy-root",
        json!({"timeoutSeconds": 20}),
    );
    scene.assert_denies();
    assert!(webhook.heads().iter().all(|head| head.path() == "/"));
}

/// Answers only at `/validate/`, and redirects any other path there.
fn wanting_a_slash(status: u16) -> ScriptedWebhook {
    ScriptedWebhook::start(move |exchange| {
        if exchange.head.path() == "/validate/" {
            return decide(exchange, "application/json");
        }
        exchange.body()?;
        exchange.write(format!(
            "HTTP/1.1 {status} Moved\r\nLocation: /validate/\r\nContent-Length: 0\r\n\r\n"
        ))
    })
}

#[test]
fn a_redirect_to_a_final_slash_is_followed() {
    for status in [307, 308] {
        let webhook = wanting_a_slash(status);
        let scene = Scene::before(&webhook, "/validate");
        scene.call_directly("/validate", json!({}));
        scene.move_hook(&webhook, "/validate", json!({}));
        scene.assert_denies();
    }
}

#[test]
fn a_streamed_review_that_is_redirected_is_sent_again_by_the_api_server() {
    let webhook = wanting_a_slash(308);
    let scene = Scene::before(&webhook, "/validate");
    // No small review goes first, from which the sidecar could learn of the redirect.
    let (cluster, moved) = (&scene.site.cluster, aggregated_client_config("/validate"));
    cluster.apply(configuration("Validating", "demo", moved, json!({})));
    let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": {"x": "x".repeat(900_000)}});
    eventually("the hook is called", || {
        let ran = cluster.kubectl("create --dry-run=server -o name -f -", large.to_string());
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        ran.stderr.contains("called verified")
    });
}

/// So writing the slash into the hook is no cure for a redirect.
#[test]
fn the_api_server_drops_a_final_slash_from_a_hooks_path_on_either_way() {
    let webhook = ScriptedWebhook::start(|exchange| decide(exchange, "application/json"));
    let scene = Scene::before(&webhook, "/validate");
    let last_target = || webhook.heads().pop().unwrap().target;
    scene.call_directly("/validate/", json!({}));
    let direct = last_target();
    scene.move_hook(&webhook, "/validate/", json!({}));
    assert_eq!([direct, last_target()], ["/validate?timeout=10s"; 2]);
}
