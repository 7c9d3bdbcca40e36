//! Who may call: issuers, client certificates, and whether the routes' rules can match any of them.

use url::{ParseError, Url};

use super::Checker;
use crate::{
    ClientCertificates, Config, Issuer, KeyLocation, Route, TrustedSubjects, file, is_loopback,
};

impl Checker<'_> {
    pub(super) fn issuers(&mut self, files: Option<Vec<file::Issuer>>) -> Vec<Issuer> {
        let Some(files) = files else {
            return vec![Issuer::Cluster];
        };
        let mut issuers: Vec<Issuer> = Vec::new();
        for (index, file) in files.into_iter().enumerate() {
            let key = format!("issuers[{index}]");
            let Some(issuer) = self.issuer(&key, file) else {
                continue;
            };
            if issuers.iter().any(|earlier| name(earlier) == name(&issuer)) {
                self.error(&key, "this issuer is listed twice. Keep one entry");
            }
            issuers.push(issuer);
        }
        issuers
    }

    pub(super) fn trusted_subjects(&mut self, files: &[file::Issuer]) -> Vec<TrustedSubjects> {
        let mut lists = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let key = format!("issuers[{index}].trustedSubjects");
            let Some(subjects) = self.allow_list(&key, file.trusted_subjects.clone()) else {
                continue;
            };
            for subject in subjects
                .iter()
                .filter(|subject| !is_service_account(subject))
            {
                let fix = "Write system:serviceaccount:NAMESPACE:NAME in full";
                self.warn(
                    &key,
                    format!("{subject:?} can never match a Kubernetes token. {fix}"),
                );
            }
            lists.push(TrustedSubjects {
                issuer: file.issuer.clone(),
                subjects,
            });
        }
        lists
    }

    fn issuer(&mut self, key: &str, file: file::Issuer) -> Option<Issuer> {
        let has_key_settings =
            file.jwks_url.is_some() || file.jwks_file.is_some() || file.ca_file.is_some();
        let name = match (file.cluster.unwrap_or(false), file.issuer) {
            (true, None) if !has_key_settings => return Some(Issuer::Cluster),
            (true, _) => {
                return self.reject(
                    key,
                    "`cluster: true` stands alone. Move the other keys to an entry of their own",
                );
            }
            (false, Some(name)) if !name.is_empty() => name,
            (false, _) => {
                return self.reject(
                    key,
                    "an entry names its issuer. Write `cluster: true` or `issuer: URL`",
                );
            }
        };
        let keys = match (file.jwks_url, file.jwks_file) {
            (None, None) => self
                .key_url(&format!("{key}.issuer"), &name)
                .map(|_| KeyLocation::Discovery)?,
            (Some(url), None) => KeyLocation::Url(self.key_url(&format!("{key}.jwksUrl"), &url)?),
            (None, Some(path)) => KeyLocation::File(self.file(path)),
            (Some(_), Some(_)) => {
                return self.reject(key, "keys have one source. Keep jwksUrl or jwksFile");
            }
        };
        if matches!(keys, KeyLocation::File(_)) && file.ca_file.is_some() {
            self.warn(
                &format!("{key}.caFile"),
                "nothing is fetched for a jwksFile. Remove caFile",
            );
        }
        Some(Issuer::External {
            name,
            keys,
            ca_file: file.ca_file.map(|path| self.file(path)),
        })
    }

    fn key_url(&mut self, key: &str, text: &str) -> Option<Url> {
        match Url::parse(text) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => self.reject(
                key,
                "keys are public, and a password in a URL ends up in logs. Remove it",
            ),
            Ok(url) if url.scheme() == "https" => Some(url),
            Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback) => {
                Some(url)
            }
            Err(ParseError::IdnaError) => self.reject(
                key,
                format!("{text:?} has no valid host. Write a name outside ASCII in its xn-- form"),
            ),
            _ => {
                let rule = "whoever can change the keys in transit can forge tokens, so only loopback may use plain HTTP";
                self.reject(
                    key,
                    format!(
                        "{text:?} is not an https URL, and {rule}. Use https://, or a jwksFile"
                    ),
                )
            }
        }
    }

    pub(super) fn client_certificates(
        &mut self,
        file: file::ClientCertificates,
    ) -> Option<ClientCertificates> {
        if file == file::ClientCertificates::default() {
            return None;
        }
        let ca_file = self.required(
            "clientCertificates.caFile",
            file.ca_file,
            "the path of the callers' CA",
        );
        let example =
            "`names: [kube-apiserver]`: a cluster's CA signs for many others, kubelets among them";
        let names = self.required("clientCertificates.names", file.names, example);
        let names = self.allow_list("clientCertificates.names", names);
        Some(ClientCertificates {
            ca_file: self.file(ca_file?),
            names: names?,
        })
    }

    pub(super) fn callers_can_match(&mut self, config: &Config) {
        let closed = config
            .routes
            .iter()
            .enumerate()
            .filter(|(_, route)| route.requires_credential);
        if config.issuers.is_empty()
            && config.client_certificates.is_none()
            && config.aggregator.is_none()
        {
            self.warn(
                "issuers",
                "with no issuer and no clientCertificates, no caller can be verified. Add one",
            );
        }
        for (index, route) in closed {
            let key = format!("routes[{index}]");
            if config.issuers.is_empty() {
                if route.has_token_rules() {
                    self.warn(&key, "its rules about tokens do nothing under `issuers: []`. Remove them, or add an issuer");
                }
            } else if config.origins.is_empty() && route.audiences.is_none() {
                let fix = "Write `origins: [https://NAME.NAMESPACE.svc:443]`, or give the route `audiences`";
                self.error(
                    "origins",
                    format!("route {route} has no audience to expect. {fix}"),
                );
            }
            self.allow_lists_can_match(&key, route, config);
        }
    }

    fn allow_lists_can_match(&mut self, key: &str, route: &Route, config: &Config) {
        // The cluster's `iss` is only known in the pod, so with it any name might match.
        let is_known = |wanted: &str| {
            config
                .issuers
                .iter()
                .any(|issuer| name(issuer).is_none_or(|name| name == wanted))
        };
        for issuer in route
            .issuers
            .iter()
            .flatten()
            .filter(|issuer| !is_known(issuer))
        {
            self.warn(
                &format!("{key}.issuers"),
                format!("{issuer} can never match. Add it to the top-level issuers"),
            );
        }
        for audience in route
            .audiences
            .iter()
            .flatten()
            // An ordinary token can have any audience.
            .filter(|audience| {
                config.trusted_subjects.is_empty() && !audience.origin.starts_with("https://")
            })
        {
            let fix = "Kubernetes uses the hook's https URL";
            self.warn(
                &format!("{key}.audiences"),
                format!("{audience} can never match. {fix}"),
            );
        }
        let Some(subjects) = &route.subjects else {
            return;
        };
        let key = format!("{key}.subjects");
        let names = config
            .client_certificates
            .as_ref()
            .map_or(&[][..], |clients| &clients.names);
        let callers = config
            .aggregator
            .iter()
            .flat_map(|aggregator| &aggregator.callers);
        let users: Vec<_> = callers.map(|caller| &caller.user).collect();
        if !users.is_empty() && !users.iter().any(|user| subjects.contains(user)) {
            self.warn(
                &key,
                "no call through the aggregator can pass. Add system:apiserver if one should",
            );
        }
        for subject in subjects {
            if !names.contains(subject) && !users.contains(&subject) && !is_service_account(subject)
            {
                let fix = "Write system:serviceaccount:NAMESPACE:NAME in full, or one of clientCertificates.names";
                self.warn(
                    &key,
                    format!("{subject:?} can never match a Kubernetes caller. {fix}"),
                );
            }
        }
        if !names.is_empty() && !names.iter().any(|name| subjects.contains(name)) {
            self.warn(
                &key,
                "no client certificate can call this route. Add the certificate's name if one should",
            );
        }
    }
}

fn is_service_account(subject: &str) -> bool {
    let account = subject.strip_prefix("system:serviceaccount:");
    account.is_some_and(|account| account.split(':').count() == 2 && !account.contains('*'))
}

fn name(issuer: &Issuer) -> Option<&str> {
    match issuer {
        Issuer::Cluster => None,
        Issuer::External { name, .. } => Some(name),
    }
}
