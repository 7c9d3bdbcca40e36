//! What manifests do not tell about a product, as data.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use webhook_auth_proxy_config::{API_VERSION, Route, decode_text};

use crate::manifest::{CommandLine, Object, split_image};

/// The first that matches wins, so the general one comes last.
const BUILT_IN: [&str; 10] = [
    include_str!("../profiles/cert-manager.yaml"),
    include_str!("../profiles/approver-policy.yaml"),
    include_str!("../profiles/kyverno-admission.yaml"),
    include_str!("../profiles/kyverno-cleanup.yaml"),
    include_str!("../profiles/gatekeeper.yaml"),
    include_str!("../profiles/ingress-nginx.yaml"),
    include_str!("../profiles/patch-operator.yaml"),
    include_str!("../profiles/opa.yaml"),
    include_str!("../profiles/istiod.yaml"),
    include_str!("../profiles/kubebuilder.yaml"),
];

/// Why a file is not a profile.
#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("{0}")]
    Encoding(String),
    /// In the parser's words, which keeps its types private.
    #[error("{}", .0.trim_start_matches("error: "))]
    Syntax(String),
    #[error("a profile starts with `apiVersion: {API_VERSION}` and a `name`")]
    NoHeader,
    #[error(
        "apiVersion: this release reads only {API_VERSION}, not {0:?}. Upgrade, or write the profile for it"
    )]
    OtherVersion(String),
    #[error("`match` says which container it is for. Write `match: [{{image: NAME}}]`")]
    NoMatcher,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    api_version: String,
}

/// The default is a product that no profile knows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    api_version: String,
    pub name: String,
    #[serde(rename = "match")]
    matchers: Vec<Matcher>,
    pub(crate) registers_itself: Option<Registration>,
    /// The argument that moves the webhook to loopback. `{port}` stands for its port.
    pub(crate) bind_arg: Option<String>,
    /// The first version, by the image's tag, that has this argument.
    pub(crate) bind_arg_since: Option<String>,
    pub(crate) certificate: CertificateHints,
    pub(crate) routes: Vec<Value>,
    /// Prefixes, inside its routes, under which every hook has `failurePolicy: Ignore`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) fails_open_under: Vec<String>,
    pub(crate) carries_traffic: bool,
    pub(crate) reserved_ports: Vec<u16>,
    /// Merged into the generated file, before the user's own patch.
    pub(crate) config: Option<Value>,
    pub(crate) risks: Vec<String>,
}

/// A container matches if it meets every field.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Matcher {
    /// The end of the image's name, so that mirrors match too.
    image: Option<String>,
    flags: Vec<String>,
    mount_path: Option<String>,
}

/// For a webhook whose configurations are not in its manifests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Registration {
    pub port: Setting,
    /// For one that registers a URL of its own. The default is its Services'.
    pub origins: Vec<String>,
    /// One that it always writes, as `validating/NAME`, whose `caBundle` an APIService can follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CertificateHints {
    pub cert_file: Setting,
    pub key_file: Setting,
    /// Holds `tls.crt` and `tls.key`.
    pub directory: Setting,
    /// A Secret that is not mounted, and that the pod may read through the API.
    pub secret: Setting,
    /// The same, with a CA in it.
    pub ca_secret: Setting,
    /// Why nothing in the pod will do.
    pub unavailable: Option<String>,
}

/// A flag's or variable's value, or else a default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Setting {
    flag: Option<String>,
    default: Option<String>,
}

impl Setting {
    pub(crate) fn read<'a>(&'a self, command_line: &'a CommandLine<'_>) -> Option<&'a str> {
        self.flag
            .as_ref()
            .and_then(|flag| command_line.value(flag))
            .or(self.default.as_deref())
    }
}

impl Profile {
    pub fn parse(bytes: &[u8]) -> Result<Self, ProfileError> {
        let text = decode_text(bytes).map_err(ProfileError::Encoding)?;
        // A later version's keys would look like slips.
        if let Ok(Versioned { api_version }) = serde_saphyr::from_str(&text)
            && api_version != API_VERSION
            && api_version.starts_with("webhook-auth-proxy/")
        {
            return Err(ProfileError::OtherVersion(api_version));
        }
        let profile: Self = serde_saphyr::from_str(&text)
            .map_err(|error| ProfileError::Syntax(error.to_string()))?;
        if profile.api_version != API_VERSION || profile.name.is_empty() {
            return Err(ProfileError::NoHeader);
        }
        if profile.matchers.is_empty() || profile.matchers.contains(&Matcher::default()) {
            return Err(ProfileError::NoMatcher);
        }
        Ok(profile)
    }

    pub(crate) fn built_in() -> &'static [Self] {
        #[expect(
            clippy::expect_used,
            reason = "they are compiled in, and a test parses each"
        )]
        static PARSED: LazyLock<[Profile; BUILT_IN.len()]> = LazyLock::new(|| {
            BUILT_IN
                .map(|text| Profile::parse(text.as_bytes()).expect("a built-in profile is valid"))
        });
        &*PARSED
    }

    fn matches(&self, container: &Value, command_line: &CommandLine<'_>) -> bool {
        let repository = format!("/{}", split_image(container["image"].text()).0);
        let is_mounted = |path: &String| {
            container["volumeMounts"]
                .items()
                .iter()
                .any(|mount| mount["mountPath"].text().trim_end_matches('/') == path)
        };
        self.matchers.iter().any(|matcher| {
            matcher
                .image
                .as_ref()
                .is_none_or(|image| repository.ends_with(&format!("/{image}")))
                && matcher
                    .flags
                    .iter()
                    .all(|flag| command_line.all(flag).next().is_some())
                && matcher.mount_path.as_ref().is_none_or(is_mounted)
        })
    }

    pub(crate) fn has_route(&self, route: &Route) -> bool {
        let key = if route.is_prefix { "prefix" } else { "path" };
        self.routes.iter().any(|own| own[key] == route.path)
            || (route.is_prefix && self.fails_open_under.contains(&route.path))
    }

    /// Whether it is about one product, whose paths and ports need no guessing, and not about a framework.
    pub(crate) fn knows_the_product(&self) -> bool {
        self.registers_itself.is_some()
            || !self.routes.is_empty()
            || self.matchers.iter().any(|matcher| matcher.image.is_some())
    }

    /// The first that matches: of the user's `own`, and then of those built in.
    pub(crate) fn find<'p>(own: &'p [Self], container: &Value) -> Option<&'p Self> {
        let command_line = CommandLine::of(container);
        let mut all = own.iter().chain(Self::built_in());
        all.find(|profile| profile.matches(container, &command_line))
    }

    /// For a pod that registers its own hooks: the port, and how.
    pub(crate) fn registration<'p>(
        own: &'p [Self],
        containers: &[Value],
    ) -> Option<(u16, &'p Registration)> {
        containers.iter().find_map(|container| {
            let registration = Self::find(own, container)?.registers_itself.as_ref()?;
            let port = registration
                .port
                .read(&CommandLine::of(container))?
                .parse()
                .ok()?;
            Some((port, registration))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_later_api_version_is_named_before_any_unknown_key() {
        let parsed = Profile::parse(b"novelty: true\napiVersion: webhook-auth-proxy/v2\n");
        assert!(matches!(parsed, Err(ProfileError::OtherVersion(_))));
    }

    #[test]
    fn every_built_in_profile_parses_and_has_its_own_name() {
        let names: BTreeSet<_> = Profile::built_in()
            .iter()
            .map(|profile| &profile.name)
            .collect();
        assert_eq!(names.len(), BUILT_IN.len());
    }
}
