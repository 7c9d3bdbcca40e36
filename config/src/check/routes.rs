use std::collections::{BTreeMap, HashSet};

use super::{Checker, transport::bare_origin};
use crate::{
    Audience, Binding, OnRefusal, Route, RouteType, SubresourceKind, decode_path, file,
    path::without_final_slash,
};

impl Checker<'_> {
    pub(super) fn origins(&mut self, origins: Vec<String>) -> Vec<Audience> {
        for origin in &origins {
            if !origin.starts_with("https://")
                || bare_origin(origin).is_none()
                || origin.contains([' ', '*'])
            {
                let fix =
                    "Write https://NAME.NAMESPACE.svc:PORT; the request's path is added to it";
                self.error(
                    "origins",
                    format!("{origin:?} is not an https origin. {fix}"),
                );
            } else if origin.contains(".svc.cluster.local") {
                let fix = "Remove `.cluster.local`, unless the hook has a `url` with that name";
                self.warn(
                    "origins",
                    format!("the audience of a Service ends in `.svc`, unlike {origin}. {fix}"),
                );
            }
        }
        origins.iter().map(|origin| Audience::new(origin)).collect()
    }

    pub(super) fn routes(&mut self, files: Vec<file::Route>) -> Vec<Route> {
        if files.is_empty() {
            self.error(
                "routes",
                "without a route every call is refused. Write `routes: [{path: /validate}]`",
            );
        }
        let identity = |route: &Route| {
            (
                route.path.trim_end_matches('/').to_owned(),
                route.is_prefix,
                route.kind == RouteType::Probe,
            )
        };
        let (mut routes, mut taken) = (Vec::new(), HashSet::new());
        for (index, file) in files.into_iter().enumerate() {
            let key = format!("routes[{index}]");
            let Some(route) = self.route(&key, file) else {
                continue;
            };
            if !taken.insert(identity(&route)) {
                self.error(
                    &key,
                    format!("{route} has a route already, and only one can match. Merge the two"),
                );
            }
            routes.push(route);
        }
        routes
    }

    fn route(&mut self, key: &str, file: file::Route) -> Option<Route> {
        let kind = file.kind.unwrap_or(RouteType::Admission);
        let (raw, is_prefix) = match (file.path, file.prefix) {
            (Some(path), None) => (path, false),
            (None, Some(prefix)) if kind == RouteType::Admission => (prefix, true),
            (None, Some(_)) => {
                let rule = format!(
                    "anyone can call a {kind} route, so it cannot have a prefix. Write `path`"
                );
                return self.reject(key, rule);
            }
            _ => {
                return self.reject(
                    key,
                    "a route has exactly one of `path` and `prefix`. Write one",
                );
            }
        };
        if raw.contains(['*', '?', '#']) {
            let fix = "Write a plain path, and use `prefix` for everything under one";
            return self.reject(
                key,
                format!("{raw:?} has a pattern, a query or a fragment. {fix}"),
            );
        }
        let path = match decode_path(&raw) {
            // The API server drops a final slash; the kubelet does not.
            Ok(path) if kind != RouteType::Probe && path != "/" => {
                path.trim_end_matches('/').to_owned()
            }
            Ok(path) => path.into_owned(),
            Err(why) => {
                return self.reject(
                    key,
                    format!("{raw:?} {why}, so no call can match. Write it like /validate"),
                );
            }
        };
        let also_conversion = file.also_conversion.unwrap_or(false);
        let is_closed = file.require_credential.unwrap_or(false);
        if also_conversion && kind != RouteType::Admission {
            self.error(
                key,
                "alsoConversion is for an admission route. Remove it, or remove `type`",
            );
        } else if kind == RouteType::Admission
            && !also_conversion
            && file.require_credential == Some(false)
        {
            self.error(
                key,
                "an admission route always needs a credential. Remove `requireCredential`",
            );
        }
        let mut list = |name, list| self.allow_list(&format!("{key}.{name}"), list);
        let route = Route {
            path,
            is_prefix,
            kind,
            requires_credential: kind == RouteType::Admission || is_closed,
            also_conversion,
            has_open_conversions: (kind == RouteType::Conversion || also_conversion) && !is_closed,
            binding: file.binding,
            subjects: list("subjects", file.subjects),
            configurations: list("configurations", file.configurations),
            issuers: list("issuers", file.issuers),
            audiences: list("audiences", file.audiences)
                .map(|all| all.iter().map(|one| Audience::new(one)).collect()),
            fails_open: file.fails_open.unwrap_or(false),
            on_refusal: file.on_refusal.unwrap_or(OnRefusal::Error),
        };
        self.rules_fit_the_type(key, &route);
        self.configurations(&format!("{key}.configurations"), &route);
        Some(route)
    }

    fn rules_fit_the_type(&mut self, key: &str, route: &Route) {
        let has_admission_rules = route.binding.is_some()
            || route.configurations.is_some()
            || route.on_refusal == OnRefusal::Deny;
        let has_rules = has_admission_rules || route.subjects.is_some() || route.has_token_rules();
        let problem = match (route.kind, route.requires_credential) {
            (RouteType::Conversion, true) if has_admission_rules => {
                "binding, configurations and onRefusal are for admission routes. Remove them"
                    .to_owned()
            }
            (kind @ RouteType::Probe, true) | (kind, false)
                if has_rules || route.requires_credential =>
            {
                format!("a {kind} route takes no credential. Remove all but `path` and `type`")
            }
            _ => return,
        };
        self.error(key, problem);
    }

    fn configurations(&mut self, key: &str, route: &Route) {
        for entry in route.configurations.iter().flatten() {
            let binding = match entry.split_once('/') {
                Some(("validating", name)) if !name.is_empty() => Binding::Validating,
                Some(("mutating", name)) if !name.is_empty() => Binding::Mutating,
                _ => {
                    return self.error(
                        key,
                        format!("{entry:?} needs its kind. Write validating/NAME or mutating/NAME"),
                    );
                }
            };
            if let Some(required) = route.binding.filter(|required| *required != binding) {
                self.warn(
                    key,
                    format!(
                        "{entry} can never match under `binding: {required}`. Remove one of the two"
                    ),
                );
            }
        }
    }
}

impl Route {
    pub(super) fn has_token_rules(&self) -> bool {
        self.binding.is_some()
            || self.configurations.is_some()
            || self.issuers.is_some()
            || self.audiences.is_some()
    }
}

pub(super) fn subresource_kinds(extra: Vec<file::SubresourceKind>) -> Vec<SubresourceKind> {
    let built_in =
        |core_resource: Option<&str>, subresource: &str, group: &str, kind: &str| SubresourceKind {
            resource: core_resource.map(str::to_owned),
            resource_group: core_resource.map(|_| String::new()),
            subresource: subresource.to_owned(),
            group: group.to_owned(),
            version: Some("v1".to_owned()),
            kind: kind.to_owned(),
        };
    let mut kinds = vec![
        built_in(None, "scale", "autoscaling", "Scale"),
        built_in(Some("pods"), "eviction", "policy", "Eviction"),
        built_in(
            Some("serviceaccounts"),
            "token",
            "authentication.k8s.io",
            "TokenRequest",
        ),
    ];
    for entry in extra {
        let path = &entry.subresource;
        let (resource, subresource) = path.split_once('/').unwrap_or(("*", path));
        kinds.push(SubresourceKind {
            resource: (resource != "*").then(|| resource.to_owned()),
            resource_group: None,
            subresource: subresource.to_owned(),
            group: entry.group,
            version: entry.version,
            kind: entry.kind,
        });
    }
    kinds
}

pub(super) fn by_path(routes: &[Route]) -> BTreeMap<String, Vec<usize>> {
    let mut positions = BTreeMap::<_, Vec<_>>::new();
    for (index, route) in routes.iter().enumerate() {
        positions
            .entry(without_final_slash(&route.path).to_owned())
            .or_default()
            .push(index);
    }
    positions
}
