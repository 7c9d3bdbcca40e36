//! Keeps the APIService's `caBundle` in step with the hooks', for products that patch their own hooks and
//! know of no APIService.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{sync::Notify, task::AbortHandle, time::sleep};
use webhook_auth_proxy_auth::lock::Lock;
use webhook_auth_proxy_config::{Aggregator, Binding, Config};

use super::api::{self, ApiServer, Collection, Follower, NamedObject};

const RETRY: Duration = Duration::from_secs(1);
/// Bounds the load on the API server if something else keeps changing either object.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(
        "cannot read {0}: {1}. If it exists, the pod's service account needs `get` and `watch` on it"
    )]
    Read(String, api::Error),
    #[error(
        "cannot write the caBundle of APIService {0}: {1}. The pod's service account needs `patch` on it"
    )]
    Write(String, api::Error),
    #[error("{0} has no caBundle for this Service yet")]
    NoBundle(String),
}

#[derive(Default)]
pub(super) struct CaBundleCopier {
    running: Option<(Job, AbortHandle)>,
    problem: Arc<Lock<Option<String>>>,
    reported: Option<String>,
}

#[derive(Clone, PartialEq)]
struct Job {
    aggregator: Aggregator,
    source: NamedObject,
    api_service: NamedObject,
}

impl CaBundleCopier {
    /// Starts or stops as `config` says. Returns whether its status has changed.
    pub(super) fn poll(&mut self, config: &Config) -> bool {
        let job = Job::of(config);
        if self.running.as_ref().map(|(running, _)| running) != job.as_ref() {
            *self = Self::default();
            self.running = job.map(|job| {
                let task = tokio::spawn(job.clone().keep_in_step(Arc::clone(&self.problem)));
                (job, task.abort_handle())
            });
            return true;
        }
        let problem = self.problem.lock().clone();
        if problem == self.reported {
            return false;
        }
        if let Some(error) = &problem {
            tracing::warn!(error, "the APIService's caBundle may be out of step");
        }
        self.reported = problem;
        true
    }

    pub(super) fn status(&self) -> Option<(&'static str, Option<String>)> {
        self.running
            .as_ref()
            .map(|_| ("ca_bundle", self.reported.clone()))
    }
}

impl Drop for CaBundleCopier {
    fn drop(&mut self) {
        if let Some((_, task)) = &self.running {
            task.abort();
        }
    }
}

impl Job {
    fn of(config: &Config) -> Option<Self> {
        let aggregator = config.aggregator.as_ref()?;
        let source = aggregator.ca_bundle_from.as_ref()?;
        let object = |path, name| NamedObject {
            collection: Collection::At(path),
            name,
            service_account_dir: config.service_account_dir.clone(),
        };
        let sources = match source.binding {
            Some(Binding::Validating) => {
                "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
            }
            Some(Binding::Mutating) => {
                "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
            }
            None => "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        };
        Some(Self {
            aggregator: aggregator.clone(),
            source: object(sources, source.name.clone()),
            api_service: object(
                "/apis/apiregistration.k8s.io/v1/apiservices",
                format!("v1.{}", aggregator.group),
            ),
        })
    }

    /// The watches only say when to look. Acting on their copies, a replica whose watch has died would fight the others.
    async fn keep_in_step(self, problem: Arc<Lock<Option<String>>>) {
        let changed = Arc::new(Notify::new());
        let _followers = [&self.source, &self.api_service].map(|object| {
            let changed = Arc::clone(&changed);
            Follower::start(object.clone(), move |_| changed.notify_one())
        });
        loop {
            let result = self.copy().await;
            *problem.lock() = result.as_ref().err().map(Error::to_string);
            if matches!(result, Err(Error::Read(..) | Error::Write(..))) {
                sleep(RETRY).await;
            } else {
                sleep(PAUSE).await;
                changed.notified().await;
            }
        }
    }

    async fn copy(&self) -> Result<(), Error> {
        let unreadable = |object: &NamedObject| {
            let name = object.name.clone();
            move |cause| Error::Read(name, cause)
        };
        let server = ApiServer::connect(&self.source.service_account_dir).await;
        let server = server.map_err(unreadable(&self.source))?;
        let api_service = self
            .api_service
            .get(&server)
            .await
            .map_err(unreadable(&self.api_service))?;
        let source = self
            .source
            .get(&server)
            .await
            .map_err(unreadable(&self.source))?;

        let bundle = bundle_of_hooks(&source, &api_service["spec"]["service"], &self.aggregator);
        let bundle = bundle.ok_or_else(|| Error::NoBundle(self.source.name.clone()))?;
        if api_service["spec"]["caBundle"] == bundle {
            return Ok(());
        }
        let patch = json!({"spec": {"caBundle": bundle}});
        let write = async {
            server
                .merge_patch(&self.api_service.path().await?, &patch)
                .await
        };
        write
            .await
            .map_err(|cause| Error::Write(self.api_service.name.clone(), cause))?;
        tracing::info!(
            from = self.source.name,
            "copied a new caBundle to the APIService"
        );
        Ok(())
    }
}

/// All that the hooks of `source` trust, of those that lead to `service`, directly or through the aggregator.
fn bundle_of_hooks(source: &Value, service: &Value, aggregator: &Aggregator) -> Option<String> {
    let hooks = source["webhooks"].as_array().into_iter().flatten();
    let mut bundles: Vec<Vec<u8>> = Vec::new();
    for hook in hooks.chain([&source["spec"]["conversion"]["webhook"]]) {
        let (client, target) = (&hook["clientConfig"], &hook["clientConfig"]["service"]);
        let is_direct = target["name"] == service["name"]
            && target["namespace"] == service["namespace"]
            || client["url"]
                .as_str()
                .is_some_and(|url| names_service(url, service));
        let is_moved = target["path"]
            .as_str()
            .and_then(|path| aggregator.strip_prefix(path))
            .is_some();
        let kept = source["metadata"]["annotations"][Aggregator::KEPT_BUNDLE].as_str();
        let pem = client["caBundle"]
            .as_str()
            .or(kept)
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        if let Some(pem) = pem
            && (is_direct || is_moved)
            && !pem.trim_ascii().is_empty()
            && !bundles.contains(&pem)
        {
            bundles.push(pem);
        }
    }
    (!bundles.is_empty()).then(|| BASE64_STANDARD.encode(bundles.join(&b'\n')))
}

/// kopf registers its Service by `url`, until a policy moves the hook.
fn names_service(url: &str, service: &Value) -> bool {
    let host = url
        .trim_start_matches("https://")
        .split([':', '/'])
        .next()
        .unwrap_or_default();
    let labels: Vec<_> = host.split('.').collect();
    matches!(labels[..], [name, namespace, "svc"] if service["name"] == name && service["namespace"] == namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_service_by_its_whole_host() {
        let names = |url| names_service(url, &json!({"name": "hook", "namespace": "demo"}));
        assert!(names("https://hook.demo.svc") && names("https://hook.demo.svc:9443/check"));
        assert!(!names("https://hook.other.svc/") && !names("https://hook.demo.svc.example/"));
    }
}
