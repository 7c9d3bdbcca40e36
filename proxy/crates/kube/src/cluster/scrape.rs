//! Who reads a pod's metrics, and where: monitors, and the `prometheus.io` annotations.

use serde_json::Value;

use super::pod::Pod;
use crate::manifest::Object;

const DEFAULT_PATH: &str = "/metrics";
const CLIENT_KEYS: [&str; 2] = ["/tlsConfig/keyFile", "/tlsConfig/keySecret"];

pub(crate) struct Scrape<'a> {
    /// The monitor, or the object with the annotations.
    pub source: &'a Value,
    /// The pod's.
    pub port: u16,
    pub path: String,
    /// It goes wherever the Service's `targetPort` leads. Any other names the pod's port itself.
    pub follows_service: bool,
    pub has_client_certificate: bool,
}

impl<'a> Scrape<'a> {
    /// `monitors` each come with the Service or the workload that they select.
    pub(super) fn all(
        pod: &Pod<'a>,
        services: &[&'a Value],
        monitors: &[(&'a Value, &'a Value)],
    ) -> Vec<Self> {
        let mut scrapes = Self::annotated(pod.owner, pod.annotations, pod);
        for service in services {
            scrapes.extend(Self::annotated(
                service,
                &service["metadata"]["annotations"],
                pod,
            ));
        }
        for (monitor, selected) in monitors {
            scrapes.extend(match selected.kind() {
                "Service" => Self::of_service(monitor, selected, pod),
                _ => Self::of_pod(monitor, pod),
            });
        }
        scrapes
    }

    fn of_service(monitor: &'a Value, service: &Value, pod: &Pod<'_>) -> Vec<Self> {
        let scrape = |endpoint: &Value| {
            let Some(name) = endpoint["port"].as_str() else {
                let port = pod.resolve(&endpoint["targetPort"])?;
                return Some(Self::new(monitor, endpoint, port));
            };
            let mut entries = service["spec"]["ports"].items().iter();
            let port = pod.target_of(entries.find(|entry| entry["name"] == name)?)?;
            Some(Self {
                follows_service: true,
                ..Self::new(monitor, endpoint, port)
            })
        };
        let endpoints = monitor["spec"]["endpoints"].items();
        endpoints.iter().filter_map(scrape).collect()
    }

    fn of_pod(monitor: &'a Value, pod: &Pod<'_>) -> Vec<Self> {
        let scrape = |endpoint: &Value| {
            let mut keys = ["port", "portNumber", "targetPort"].iter();
            let port = keys.find_map(|key| pod.resolve(&endpoint[key]))?;
            Some(Self::new(monitor, endpoint, port))
        };
        let endpoints = monitor["spec"]["podMetricsEndpoints"].items();
        endpoints.iter().filter_map(scrape).collect()
    }

    fn new(source: &'a Value, endpoint: &Value, port: u16) -> Self {
        let is_set = |pointer: &&str| {
            let value = endpoint.pointer(pointer);
            value.is_some_and(|value| !value.is_null() && *value != "")
        };
        Self {
            source,
            port,
            path: path(&endpoint["path"]),
            follows_service: false,
            has_client_certificate: CLIENT_KEYS.iter().any(is_set),
        }
    }

    fn annotated(source: &'a Value, annotations: &Value, pod: &Pod<'_>) -> Vec<Self> {
        if annotations["prometheus.io/scrape"] != "true" {
            return Vec::new();
        }
        let named = annotations["prometheus.io/port"].text().parse().ok();
        let is_service = source.kind() == "Service";
        // With no port named, every one is tried. Over plain HTTP that is not meant for a webhook's.
        let ports: Vec<u16> = match named {
            Some(port) => vec![port],
            None if annotations["prometheus.io/scheme"] != "https" => Vec::new(),
            None if is_service => {
                let entries = source["spec"]["ports"].items().iter();
                entries.filter_map(|entry| pod.target_of(entry)).collect()
            }
            None => {
                let entries = pod.containers().flat_map(|one| one["ports"].items());
                entries
                    .filter_map(|entry| entry["containerPort"].port())
                    .collect()
            }
        };
        let scrape = |port| Self {
            source,
            port,
            path: path(&annotations["prometheus.io/path"]),
            follows_service: is_service && named.is_none(),
            has_client_certificate: false,
        };
        ports.into_iter().map(scrape).collect()
    }
}

/// The namespaces in which a monitor looks. `None` is every one.
pub(super) fn watched_namespaces(monitor: &Value) -> Vec<Option<&str>> {
    let namespaces = &monitor["spec"]["namespaceSelector"];
    match namespaces["matchNames"].items() {
        _ if namespaces["any"] == true => vec![None],
        [] => vec![monitor.namespace()],
        names => names.iter().map(Value::as_str).collect(),
    }
}

fn path(setting: &Value) -> String {
    match setting.text().split('?').next() {
        None | Some("") => DEFAULT_PATH.to_owned(),
        Some(path) => format!("/{}", path.trim_start_matches('/')),
    }
}
