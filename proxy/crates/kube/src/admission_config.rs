//! The files that make a self-managed API server present a credential to webhooks.

use serde_json::{Value, json};
use webhook_auth_proxy_status::clip;

use crate::{
    cluster::{Cluster, Facts},
    hosts::{Behind, HostsError, hosts},
    manifest::to_yaml,
};

/// The file that `--admission-control-config-file` names.
pub const ADMISSION_FILE: &str = "admission.yaml";
const API_VERSION: &str = "apiserver.config.k8s.io/v1";
const PLUGINS: [(&str, &str); 2] = [
    ("ValidatingAdmissionWebhook", "validating"),
    ("MutatingAdmissionWebhook", "mutating"),
];

/// Every path is as the API server sees it.
pub enum Credential {
    Certificate {
        cert_file: String,
        key_file: String,
    },
    /// `{host}` and `{kind}` in the path stand for `HOST:PORT`, and for `validating` or `mutating`.
    TokenFile(String),
}

pub struct File {
    pub name: String,
    pub text: String,
}

/// The hosts that get a credential.
pub struct Hosts {
    pub chosen: Vec<String>,
    /// A line for each other host, with the reason.
    pub left_out: Vec<String>,
}

impl Hosts {
    /// Unless `all` is set, a credential goes only where a sidecar checks it: any other host could replay a token.
    pub fn find(facts: &Facts, all: bool) -> Result<Self, HostsError> {
        let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
        for (host, behind) in hosts(&Cluster::of(facts))? {
            let why = match behind {
                Behind::Aggregator => "its hooks go through the aggregator, and need no credential",
                Behind::NotSeen if !all => "you may not list what is behind it; --all includes it",
                Behind::NoSidecar if !all => "no sidecar was seen there; --all includes it",
                _ => {
                    chosen.push(host);
                    continue;
                }
            };
            left_out.push(format!("{}: {why}", clip(&host)));
        }
        Ok(Self { chosen, left_out })
    }

    /// The AdmissionConfiguration, then the kubeconfig that it expects in `directory`.
    /// A credential that differs between the two plugins takes a kubeconfig for each.
    pub fn files(&self, credential: &Credential, directory: &str) -> Vec<File> {
        let is_split = matches!(credential, Credential::TokenFile(path) if path.contains("{kind}"));
        let mut plugins = Vec::new();
        let mut files = Vec::new();
        for (plugin, kind) in PLUGINS {
            let name = format!("{}.kubeconfig", if is_split { kind } else { "webhooks" });
            let configuration = json!({
                "apiVersion": API_VERSION,
                "kind": "WebhookAdmissionConfiguration",
                "kubeConfigFile": format!("{directory}/{name}"),
            });
            plugins.push(json!({"name": plugin, "configuration": configuration}));
            if is_split || files.is_empty() {
                let text = to_yaml(&self.kubeconfig(credential, kind));
                files.push(File { name, text });
            }
        }
        let admission = json!({"apiVersion": API_VERSION, "kind": "AdmissionConfiguration", "plugins": plugins});
        let admission = File {
            name: ADMISSION_FILE.into(),
            text: to_yaml(&admission),
        };
        files.insert(0, admission);
        files
    }

    fn kubeconfig(&self, credential: &Credential, kind: &str) -> Value {
        let user = |host: &String| {
            let user = match credential {
                Credential::Certificate {
                    cert_file,
                    key_file,
                } => {
                    json!({"client-certificate": cert_file, "client-key": key_file})
                }
                Credential::TokenFile(path) => {
                    json!({"tokenFile": path.replace("{kind}", kind).replace("{host}", host)})
                }
            };
            json!({"name": host, "user": user})
        };
        let users: Vec<_> = self.chosen.iter().map(user).collect();
        json!({"apiVersion": "v1", "kind": "Config", "users": users})
    }
}
