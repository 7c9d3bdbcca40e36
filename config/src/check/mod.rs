//! From the file's shape to a checked [`Config`], collecting every problem on the way.

mod aggregator;
mod credentials;
mod limits;
mod routes;
mod transport;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use crate::{API_VERSION, Config, Error, Listen, LogFormat, LogLevel, file};

const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ADMIN_PORT: u16 = 9790;

pub(crate) fn check(file: file::File, directory: &Path) -> Result<Config, Error> {
    let mut checker = Checker {
        directory,
        problems: Vec::new(),
        warnings: Vec::new(),
    };
    match checker.config(file) {
        Some(config) if checker.problems.is_empty() => Ok(Config {
            warnings: checker.warnings,
            ..config
        }),
        _ => Err(Error {
            problems: checker.problems,
        }),
    }
}

/// Its methods return `None` only after they have recorded a problem.
struct Checker<'a> {
    directory: &'a Path,
    problems: Vec<String>,
    warnings: Vec<String>,
}

impl Checker<'_> {
    fn config(&mut self, file: file::File) -> Option<Config> {
        if file.api_version.as_deref() != Some(API_VERSION) {
            self.error(
                "apiVersion",
                format!("this release reads only {API_VERSION}. Write `apiVersion: {API_VERSION}`"),
            );
        }
        let mode = self.required(
            "mode",
            file.mode,
            "`mode: observe` to watch, or `mode: enforce` to protect",
        );
        let listen = file
            .listen
            .map(|listen| listen.0)
            .filter(|listen| !listen.is_empty());
        let listen = self.required("listen", listen, "`listen: :8443`");
        let admin_listen = file
            .admin
            .and_then(|admin| admin.listen)
            .map(|listen| listen.0);
        let (shutdown_delay, shutdown_timeout) = self.shutdown(file.shutdown.unwrap_or_default());
        let log = file.log.unwrap_or_default();
        let tls = self.tls(
            file.tls.unwrap_or_default(),
            file.origins.as_deref().unwrap_or_default(),
        );
        let upstream = self.upstream(file.upstream.unwrap_or_default());
        let origins = self.origins(file.origins.unwrap_or_default());
        let routes = self.routes(file.routes.unwrap_or_default());

        let config = Config {
            routes_by_path: routes::by_path(&routes),
            routes,
            trusted_subjects: self.trusted_subjects(file.issuers.as_deref().unwrap_or_default()),
            issuers: self.issuers(file.issuers),
            aggregator: self.aggregator(file.aggregator.unwrap_or_default(), &origins),
            origins,
            client_certificates: self
                .client_certificates(file.client_certificates.unwrap_or_default()),
            forward_headers: self.forward_headers(file.forward_headers.unwrap_or_default()),
            subresource_kinds: routes::subresource_kinds(
                file.subresource_kinds.unwrap_or_default(),
            ),
            service_account_dir: self.file(
                file.service_account_dir
                    .unwrap_or(SERVICE_ACCOUNT_DIR.into()),
            ),
            admin_listen: admin_listen
                .filter(|all| !all.is_empty())
                .unwrap_or(vec![Listen::Any(ADMIN_PORT)]),
            limits: self.limits(file.limits.unwrap_or_default()),
            shutdown_delay,
            shutdown_timeout,
            log_format: log.format.unwrap_or(LogFormat::Text),
            log_level: log.level.unwrap_or(LogLevel::Info),
            warnings: Vec::new(),
            mode: mode?,
            listen: listen?,
            tls: tls?,
            upstream: upstream?,
        };
        // Rules that span sections would only echo a problem inside one.
        if self.problems.is_empty() {
            self.ports_are_distinct(&config);
            self.callers_can_match(&config);
            self.remote_headers_stay_here(&config);
        }
        Some(config)
    }

    fn error(&mut self, key: &str, rule_and_fix: impl Display) {
        self.problems.push(format!("{key}: {rule_and_fix}"));
    }

    fn reject<T>(&mut self, key: &str, rule_and_fix: impl Display) -> Option<T> {
        self.error(key, rule_and_fix);
        None
    }

    fn warn(&mut self, key: &str, risk_and_fix: impl Display) {
        self.warnings.push(format!("{key}: {risk_and_fix}"));
    }

    fn required<T>(&mut self, key: &str, value: Option<T>, example: &str) -> Option<T> {
        value.or_else(|| self.reject(key, format!("this is required. Write {example}")))
    }

    /// An empty list is an error: a template that lost its values must neither admit nor refuse everyone.
    fn allow_list(&mut self, key: &str, list: file::AllowList) -> Option<Vec<String>> {
        match list? {
            Some(list) if !list.is_empty() && list.iter().all(|entry| !entry.trim().is_empty()) => Some(list),
            _ => self.reject(
                key,
                "an allow-list cannot be empty or hold an empty entry. Fill it in, or remove the key",
            ),
        }
    }

    fn file(&self, path: PathBuf) -> PathBuf {
        self.directory.join(path)
    }
}
