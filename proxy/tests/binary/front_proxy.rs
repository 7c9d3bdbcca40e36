//! A stand-in for the aggregation layer, for the tests of what happens behind it.

use integration::*;

use crate::client_certificates::connect;

const GROUP: &str = "hook.demo.example";

pub(crate) struct FrontProxy {
    pub stage: Stage,
    pub proxy: Proxy,
    pair: Pair,
    prefix: String,
}

impl FrontProxy {
    pub(crate) fn before(webhook: &ScriptedWebhook, patch: Value) -> Self {
        let (stage, ca) = (Stage::default(), Ca::new("front proxy").unwrap());
        stage.files.put("front-proxy.crt", ca.pem());
        let aggregator =
            json!({"group": GROUP, "caFile": "front-proxy.crt", "names": ["front-proxy-client"]});
        let settings = webhook.settings(merged(json!({"aggregator": aggregator}), patch));
        let prefix = format!(
            "/apis/{}/v1",
            settings["aggregator"]["group"].as_str().unwrap()
        );
        let proxy = stage.start(settings);
        eventually("the keys are there", || proxy.metric("keys", &[]) > 0.0);
        Self {
            stage,
            proxy,
            pair: ca.issue(&["front-proxy-client"]).unwrap(),
            prefix,
        }
    }

    /// The API server's review for this target of the webhook, with the headers that the aggregator adds.
    pub(crate) fn call(&self, target: &str) -> Call {
        let mut call = self
            .stage
            .anonymous()
            .target(&format!("{}{target}", self.prefix));
        call.headers.retain(|(name, _)| name != "Host");
        call.header("Host", "10.0.0.7:8443")
            .header("X-Remote-User", "system:apiserver")
            .header("X-Remote-Group", "system:masters")
            .header("X-Remote-Extra-Scopes", "all")
            .header("X-Forwarded-For", "127.0.0.1")
            .header("X-Forwarded-Host", "kubernetes.default.svc:443")
            .header("X-Forwarded-Proto", "https")
            .header("X-Forwarded-Uri", "/apis")
            .header("Audit-Id", "1")
    }

    #[track_caller]
    pub(crate) fn send(&self, call: &Call) -> Answer {
        connect(&self.stage, &self.proxy, &self.pair).send(call)
    }
}
