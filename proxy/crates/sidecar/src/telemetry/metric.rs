//! Every metric's name and meaning. No label comes from a request.

use std::collections::HashSet;

use metrics::Recorder;
use metrics_exporter_prometheus::{
    PrometheusBuilder, PrometheusHandle, PrometheusRecorder, formatting::sanitize_label_value,
};

macro_rules! table {
    ($($constant:ident $describe:ident $name:literal $help:literal;)+) => {
        $(pub const $constant: &str = $name;)+

        pub const ALL: &[&str] = &[$($name),+];

        fn describe(recorder: &PrometheusRecorder) {
            $(recorder.$describe($name.into(), None, $help.into());)+
        }
    };
}

table! {
    REQUESTS describe_counter "webhook_auth_requests_total" "Requests, each with its one outcome.";
    DURATION describe_histogram "webhook_auth_request_duration_seconds" "From a request's headers to its answer's.";
    WOULD_REFUSE describe_counter "webhook_auth_would_refuse_total" "Requests that passed only because of observe mode.";
    KEY_FETCHES describe_counter "webhook_auth_key_fetches_total" "Fetches of signing keys.";
    KEYS describe_gauge "webhook_auth_keys" "Signing keys that can be used now.";
    KEY_AGE describe_gauge "webhook_auth_key_age_seconds" "Time since the issuer last confirmed its keys.";
    CERTIFICATE_EXPIRY describe_gauge "webhook_auth_certificate_expiry_timestamp_seconds" "When the serving certificate expires.";
    CALLER_EXPIRY describe_gauge "webhook_auth_caller_certificate_expiry_timestamp_seconds" "When the first of the accepted callers' certificates, or of their CAs, expires.";
    LOCKED_OUT describe_gauge "webhook_auth_callers_locked_out" "Rightful callers that were refused within ten minutes, and not accepted since.";
    RELOADS describe_counter "webhook_auth_reloads_total" "Loads of changed files.";
    RELOAD_FAILING describe_gauge "webhook_auth_reload_failing" "1 while a component's files cannot be loaded.";
    RESTART_REQUIRED describe_gauge "webhook_auth_restart_required" "1 while a changed setting waits for a restart.";
    BYPASS describe_gauge "webhook_auth_bypass" "1 for the state of the way around the proxy.";
    CONNECTIONS describe_gauge "webhook_auth_connections" "Open connections.";
    CONNECTIONS_DROPPED describe_counter "webhook_auth_connections_dropped_total" "Connections that the proxy ended.";
    BUFFERED describe_gauge "webhook_auth_buffered_bytes" "Bytes reserved for bodies.";
    LOG_LINES_DROPPED describe_counter "webhook_auth_log_lines_dropped_total" "Log lines that stderr did not take.";
    READY describe_gauge "webhook_auth_ready" "1 while /readyz succeeds.";
    INFO describe_gauge "webhook_auth_info" "Always 1, with the version and the mode.";
}

/// From a tenth of a millisecond to the API server's longest timeout.
const BUCKETS: [f64; 12] = [
    0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 3.0, 10.0, 30.0,
];

fn recorder() -> PrometheusRecorder {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&BUCKETS)
        .unwrap_or_default()
        .build_recorder();
    describe(&recorder);
    recorder
}

pub fn install() -> PrometheusHandle {
    let recorder = recorder();
    let handle = recorder.handle();
    let _ = metrics::set_global_recorder(recorder);
    handle
}

/// Renders gauges from a recorder of their own, so that no series outlives what it describes.
pub fn render_gauges(set: impl FnOnce()) -> String {
    let recorder = recorder();
    metrics::with_local_recorder(&recorder, set);
    recorder.handle().render()
}

/// Leaves out the series whose first label is `label`, with a value that is not in `live`.
/// The recorder has no way to remove one.
pub(crate) fn retain<'a>(text: &str, label: &str, live: impl Iterator<Item = &'a str>) -> String {
    let live: HashSet<_> = live.map(sanitize_label_value).collect();
    let opening = format!("{label}=\"");
    let is_live = |line: &&str| {
        let labels = line.split_once('{').map_or("", |(_, labels)| labels);
        // A value may hold an escaped quote, so any of them could be the closing one.
        labels.strip_prefix(&opening).is_none_or(|rest| {
            rest.match_indices('"')
                .any(|(end, _)| live.contains(&rest[..end]))
        })
    };
    text.split_inclusive('\n').filter(is_live).collect()
}
