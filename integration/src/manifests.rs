//! A small webhook product of the project's own, to be bent into each shape that a test needs.

use std::fmt;

use serde_json::{Value, json};

use crate::{Ran, Stream, cli, configuration, merged};

const CONTAINER: &str = "/spec/template/spec/containers/0";

#[derive(Debug, Clone, PartialEq)]
pub struct Manifests(pub Vec<Value>);

impl Manifests {
    /// A Deployment, a Service and a validating configuration, all named `hook` but the last, `demo`.
    pub fn product(namespace: &str) -> Self {
        let metadata = json!({"name": "hook", "namespace": namespace});
        let labels = json!({"app": "hook"});
        let container = json!({
            "name": "hook",
            "image": "example/hook:1.0",
            "args": ["--listen=:9443"],
            "ports": [{"name": "https", "containerPort": 9443}],
            "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
        });
        let spec = json!({"containers": [container], "volumes": [{"name": "certs", "secret": {"secretName": "hook-tls"}}]});
        let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
        let service = json!({"selector": labels, "ports": [{"port": 443, "targetPort": "https"}]});
        let client_config =
            json!({"service": {"name": "hook", "namespace": namespace, "path": "/validate"}});
        Self(vec![
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
            configuration(
                "Validating",
                "demo",
                client_config,
                json!({"namespaceSelector": null}),
            ),
        ])
    }

    #[track_caller]
    pub fn parse(text: &str) -> Self {
        Self(
            Stream::parse(text.as_bytes())
                .unwrap()
                .objects()
                .into_iter()
                .cloned()
                .collect(),
        )
    }

    /// The first object of a kind.
    #[track_caller]
    pub fn get(&self, kind: &str) -> &Value {
        self.0
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap_or_else(|| panic!("there is no {kind}"))
    }

    /// Merges `patch` in at a JSON pointer, in the first object of a kind.
    #[track_caller]
    pub fn edit(mut self, kind: &str, pointer: &str, patch: Value) -> Self {
        let object = self
            .0
            .iter_mut()
            .find(|object| object["kind"] == kind)
            .expect(kind);
        let slot = object.pointer_mut(pointer).expect(pointer);
        *slot = merged(slot.take(), patch);
        self
    }

    pub fn container(self, patch: Value) -> Self {
        self.edit("Deployment", CONTAINER, patch)
    }

    pub fn args(self, args: &[&str]) -> Self {
        self.container(json!({"args": args}))
    }

    pub fn pod(self, patch: Value) -> Self {
        self.edit("Deployment", "/spec/template/spec", patch)
    }

    pub fn hook(self, patch: Value) -> Self {
        self.edit("ValidatingWebhookConfiguration", "/webhooks/0", patch)
    }

    pub fn with(mut self, object: Value) -> Self {
        self.0.push(object);
        self
    }

    pub fn without(mut self, kind: &str) -> Self {
        self.0.retain(|object| object["kind"] != kind);
        self
    }

    pub fn pod_spec(&self) -> &Value {
        &self.get("Deployment")["spec"]["template"]["spec"]
    }

    #[track_caller]
    pub fn sidecar(&self) -> &Value {
        let all = ["initContainers", "containers"]
            .into_iter()
            .filter_map(|list| self.pod_spec()[list].as_array())
            .flatten();
        all.into_iter()
            .find(|container| container["name"] == "webhook-auth-proxy")
            .expect("there is no sidecar")
    }

    /// Each sidecar's configuration, as text.
    pub fn config_files(&self) -> Vec<&str> {
        let generated = self.0.iter().filter(|object| {
            object["metadata"]["name"]
                .as_str()
                .is_some_and(|name| name.contains("-webhook-auth-proxy"))
        });
        generated
            .filter_map(|object| object["data"]["config.yaml"].as_str())
            .collect()
    }

    pub fn config(&self) -> Value {
        Self::parse(self.config_files()[0]).0.remove(0)
    }

    /// Edits the sidecar's configuration, as a person might.
    pub fn configure(self, patch: Value) -> Self {
        let config = merged(self.config(), patch).to_string();
        self.edit("ConfigMap", "/data", json!({"config.yaml": config}))
    }

    /// The image and the mode have defaults here.
    pub fn try_inject(&self, flags: &[&str]) -> Ran {
        let defaults = [
            ["--image", "localhost/webhook-auth-proxy:test-slim"],
            ["--mode", "observe"],
        ];
        let defaults = defaults
            .into_iter()
            .filter(|[flag, _]| !flags.contains(flag))
            .flatten();
        cli(
            &["inject"]
                .into_iter()
                .chain(defaults)
                .chain(flags.iter().copied())
                .collect::<Vec<_>>(),
            self.to_string(),
        )
    }

    /// Also checks that a second injection changes nothing, and that `uninject` undoes the first.
    #[track_caller]
    pub fn inject(&self, flags: &[&str]) -> Self {
        let injected = Self::parse(&self.try_inject(flags).succeeds());
        assert_eq!(
            injected.try_inject(flags).succeeds(),
            injected.to_string(),
            "injecting twice"
        );
        assert_eq!(injected.uninject(), self.uninject(), "the round trip");
        injected
    }

    pub fn uninject(&self) -> Self {
        Self::parse(&cli(&["uninject"], self.to_string()).succeeds())
    }

    pub fn doctor(&self) -> Report {
        doctor(&["-f", "-"], &self.to_string())
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|object| writeln!(f, "---\n{object}"))
    }
}

/// What `doctor -o json` printed.
pub struct Report(pub Value);

/// Also checks that the exit code fits the states, and what was not seen.
#[track_caller]
pub fn doctor(args: &[&str], stdin: &str) -> Report {
    let ran = cli(&[&["doctor", "-o", "json"], args].concat(), stdin);
    let report = Report(serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")));
    let is_good = |state: &&str| ["protected", "observing"].contains(state);
    let is_healthy = report.states().iter().all(is_good)
        && report.0["notSeen"] == json!([])
        && !report.ids().contains(&"no_namespace");
    assert_eq!(ran.code, i32::from(!is_healthy), "{:#}", report.0);
    report
}

impl Report {
    fn column(&self, list: &str, key: &str) -> Vec<&str> {
        self.0[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry[key].as_str().unwrap())
            .collect()
    }

    pub fn states(&self) -> Vec<&str> {
        self.column("webhooks", "state")
    }

    pub fn ids(&self) -> Vec<&str> {
        self.column("findings", "id")
    }

    pub fn verdicts(&self) -> Vec<&str> {
        self.column("enforcement", "verdict")
    }

    /// The message and the fix of the first finding with this id.
    #[track_caller]
    pub fn finding(&self, id: &str) -> String {
        let position = self
            .ids()
            .iter()
            .position(|found| *found == id)
            .unwrap_or_else(|| panic!("no {id} in {:#}", self.0));
        format!(
            "{} {}",
            self.column("findings", "message")[position],
            self.column("findings", "fix")[position]
        )
    }
}
