use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use integration::*;

use crate::scenario::{Scenario, Shape};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contender {
    Direct,
    Nginx,
    Haproxy,
    HaproxyJwt,
    Go,
    Ours,
}

impl Contender {
    pub(crate) const ALL: [Self; 6] = [
        Self::Direct,
        Self::Nginx,
        Self::Haproxy,
        Self::HaproxyJwt,
        Self::Go,
        Self::Ours,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "no proxy",
            Self::Nginx => "nginx, no authentication",
            Self::Haproxy => "HAProxy, no authentication",
            Self::HaproxyJwt => "HAProxy with JWT",
            Self::Go => "Go with go-oidc",
            Self::Ours => "webhook-auth-proxy",
        }
    }
}

/// What all contenders share: files, an issuer, and a webhook that reads each body and counts.
pub(crate) struct Bench {
    pub stage: Stage,
    http: TestServer,
    https: TestServer,
    received: Arc<(AtomicUsize, AtomicUsize)>,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let stage = Stage::signing_with(Algorithm::RS256);
        let pair = stage.ca.issue(&["hook.demo.svc"]).unwrap();
        stage.files.put_pair("tls", &pair);
        stage.files.put("tls.pem", pair.cert.clone() + &pair.key);
        stage
            .files
            .put("signing.pub", stage.key.pair.public_key_pem());
        let received = Arc::<(AtomicUsize, AtomicUsize)>::default();
        let webhook = |tls| {
            let received = Arc::clone(&received);
            let handler = move |request: Seen| {
                received.0.fetch_add(1, Relaxed);
                received.1.fetch_add(request.body().len(), Relaxed);
                let answer = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"705ab4f5-6393-11e8-b7cc-42010a800002","allowed":true}}"#;
                std::future::ready(Reply::new(answer.into()))
            };
            block_on(TestServer::tcp("127.0.0.1:0", tls, handler)).unwrap()
        };
        Self {
            http: webhook(None),
            https: webhook(Some(pair.server_config(None).unwrap())),
            stage,
            received,
        }
    }

    /// Requests and bytes at the webhook since the last call.
    pub(crate) fn take_received(&self) -> (usize, usize) {
        (
            self.received.0.swap(0, Relaxed),
            self.received.1.swap(0, Relaxed),
        )
    }

    /// The process, unless there is none, and the port to call.
    pub(crate) fn start(&self, contender: Contender, scenario: &Scenario) -> (Option<Daemon>, u16) {
        let (stage, port, is_https) = (
            &self.stage,
            free_port(),
            scenario.shape == Shape::HttpsUpstream,
        );
        let (scheme, webhook) = if is_https {
            ("https", self.https.port)
        } else {
            ("http", self.http.port)
        };
        let (upstream, audience) = (
            format!("{scheme}://127.0.0.1:{webhook}"),
            format!("{ORIGIN}/validate"),
        );
        // HAProxy can only query a body that fits its buffer.
        let buffer = if contender == Contender::HaproxyJwt {
            scenario.bytes + 12_384
        } else {
            16_384
        };
        let values = [
            ("@DIR@", stage.files.arg("")),
            ("@PORT@", port.to_string()),
            ("@WEBHOOK@", webhook.to_string()),
            ("@SCHEME@", scheme.into()),
            (
                "@TLS@",
                if is_https { "ssl verify none" } else { "" }.into(),
            ),
            ("@BUFFER@", buffer.max(16_384).to_string()),
            ("@ISSUER@", stage.issuer.url.clone()),
            ("@AUDIENCE@", audience.clone()),
        ];
        let peer_file = |names: &[&str]| {
            let text: String = names
                .iter()
                .map(|name| read(&format!("benches/peers/{name}")))
                .collect();
            stage.files.put(
                "peer.conf",
                values
                    .iter()
                    .fold(text, |text, (key, value)| text.replace(key, value)),
            )
        };
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", "1"]);
        match contender {
            Contender::Direct => return (None, self.https.port),
            Contender::Nginx => command.args(["nginx", "-c", &peer_file(&["nginx.conf"])]),
            Contender::Haproxy => command.args(["haproxy", "-f", &peer_file(&["haproxy.cfg"])]),
            Contender::HaproxyJwt => command.args([
                "haproxy",
                "-f",
                &peer_file(&["haproxy.cfg", "haproxy-jwt.cfg"]),
            ]),
            Contender::Go => command
                .args([
                    "oidc-proxy",
                    "-listen",
                    &format!("127.0.0.1:{port}"),
                    "-upstream",
                    &upstream,
                    "-dir",
                    &stage.files.arg(""),
                ])
                .args(["-issuer", &stage.issuer.url, "-audience", &audience])
                .env("SSL_CERT_FILE", stage.files.path("ca.crt")),
            Contender::Ours => {
                let upstream = json!({"url": upstream, "verify": is_https.then_some("none")});
                command.arg(binary()).args([
                    "serve",
                    "--config",
                    &stage.configure(
                        json!({"listen": format!("127.0.0.1:{port}"), "upstream": upstream}),
                    ),
                ])
            }
        };
        (Some(Daemon::start(&mut command).listening_on(port)), port)
    }
}
