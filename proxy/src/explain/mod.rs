//! Puts one call through the checks that `serve` runs, and keeps every step.

mod advice;

use std::{fmt, sync::Arc, time::SystemTime};

use http::{HeaderValue, Method, Request, header::AUTHORIZATION, request::Parts};
use webhook_auth_proxy_config::{Config, Mode, RouteType};

use webhook_auth_proxy_auth::{
    Call, Certificate, Jwks, KeySet, Keys, Reason, Refusal, Trail, clip, unverified_claims,
};
use webhook_auth_proxy_sidecar::{files, judge_certificate_file, keys, too_large};

pub(crate) struct Question<'a> {
    pub path: &'a str,
    pub method: Option<Method>,
    pub token: Option<String>,
    pub review: Option<Vec<u8>>,
    pub client_certificate: Option<Vec<u8>>,
    pub cluster_keys: Option<Vec<u8>>,
}

pub(crate) struct Explanation {
    passed: Vec<Refusal>,
    refusal: Option<Refusal>,
    notes: Vec<String>,
}

pub(crate) async fn explain(
    config: &Config,
    question: Question<'_>,
) -> Result<Explanation, String> {
    let mut notes = Vec::new();
    let head = head(config, &question)?;
    let claims = question
        .token
        .as_deref()
        .and_then(unverified_claims)
        .unwrap_or_default();
    let sets = match question.token {
        Some(_) => {
            key_sets(
                config,
                &question,
                claims["iss"].as_str().unwrap_or_default(),
                &mut notes,
            )
            .await?
        }
        None => Vec::new(),
    };
    let keys = Keys {
        sets: &sets,
        max_age: config.limits.max_key_age,
        now: SystemTime::now(),
    };
    let certificate = match &question.client_certificate {
        Some(pem) => judge_certificate_file(pem, config)
            .map_err(|problem| format!("--client-cert: {problem}"))?,
        None => Certificate::Absent,
    };

    let mut trail = Trail::recording();
    let refusal = match judge(
        config,
        &head,
        &keys,
        certificate,
        question.review,
        &mut trail,
    ) {
        Ok(Checked::Everything) => None,
        Ok(Checked::AllButTheBody) => {
            notes.push("The body was not checked. Add --review FILE for that.".into());
            None
        }
        Err(refusal) => {
            notes.extend(
                config
                    .route_for_review(head.uri.path())
                    .and_then(|route| advice::about_token(&claims, route, refusal.reason)),
            );
            if config.mode == Mode::Observe {
                notes.push(
                    "The mode is observe, so for now the call is forwarded as unverified.".into(),
                );
            }
            Some(refusal)
        }
    };
    Ok(Explanation {
        passed: trail.passed.unwrap_or_default(),
        refusal,
        notes,
    })
}

enum Checked {
    Everything,
    AllButTheBody,
}

fn judge(
    config: &Config,
    head: &Parts,
    keys: &Keys<'_>,
    certificate: Certificate,
    body: Option<Vec<u8>>,
    trail: &mut Trail,
) -> Result<Checked, Refusal> {
    let call = Call::new(config, head, trail)?;
    let has_body = body.as_ref().is_some_and(|body| !body.is_empty());
    let body_within = |max_size| {
        let checked =
            body.map(|body| too_large(max_size, body.len() as u64).map_or(Ok(body.into()), Err));
        checked.transpose()
    };
    let proof = match call.route().kind {
        RouteType::Probe => Some(call.probe(has_body, trail)),
        RouteType::Conversion => {
            let conversion = call.conversion(trail)?;
            body_within(config.limits.max_conversion_size)?
                .map(|body| conversion.admit(body, trail))
        }
        RouteType::Admission => {
            let caller = call.authenticate(keys, || certificate, trail)?;
            body_within(config.limits.max_body_size)?.map(|body| caller.admit(body, config, trail))
        }
    };
    Ok(if proof.transpose()?.is_some() {
        Checked::Everything
    } else {
        Checked::AllButTheBody
    })
}

fn head(config: &Config, question: &Question<'_>) -> Result<Parts, String> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.uri = question
        .path
        .parse()
        .map_err(|error| format!("--path: {error}. Write it like /validate"))?;
    let is_probe = config
        .route_for_review(head.uri.path())
        .is_some_and(|route| route.kind == RouteType::Probe);
    head.method =
        question
            .method
            .clone()
            .unwrap_or(if is_probe { Method::GET } else { Method::POST });
    if let Some(token) = &question.token {
        let value = HeaderValue::try_from(format!("Bearer {token}"));
        head.headers.insert(
            AUTHORIZATION,
            value.or(Err(
                "--token-file: a token is one line. Remove the line breaks",
            ))?,
        );
    }
    Ok(head)
}

/// Fetches from each origin once, as `serve` does at its start.
async fn key_sets(
    config: &Config,
    question: &Question<'_>,
    claimed_issuer: &str,
    notes: &mut Vec<String>,
) -> Result<Vec<Arc<KeySet>>, String> {
    let pod_token = files::read_word(&config.service_account_dir.join("token")).unwrap_or_default();
    let mut sets = Vec::new();
    for origin in keys::origins(config, keys::eks_issuer(&pod_token).as_deref()) {
        let set = if let Some(jwks) = question
            .cluster_keys
            .as_ref()
            .filter(|_| origin.is_cluster())
        {
            let keys = Jwks::parse(jwks)
                .map_err(|problem| format!("--cluster-keys: {problem}"))?
                .keys;
            notes.push("With --cluster-keys, the token's iss is taken to be the cluster's.".into());
            KeySet::new(vec![claimed_issuer.to_owned()], keys, SystemTime::now())
        } else {
            origin
                .fetch()
                .await
                .map(|fetched| fetched.set)
                .unwrap_or_else(|error| {
                    notes.push(format!(
                        "The keys of {} could not be fetched from here: {error}",
                        origin.name()
                    ));
                    notes.extend(
                        origin
                            .is_cluster()
                            .then(|| advice::OUTSIDE_THE_POD.to_owned()),
                    );
                    origin.without_keys()
                })
        };
        sets.push(Arc::new(set));
    }
    Ok(sets)
}

impl Explanation {
    pub(crate) fn passes(&self) -> bool {
        self.refusal.is_none()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self
            .passed
            .iter()
            .map(|step| ("ok", step))
            .chain(self.refusal.iter().map(|step| ("FAIL", step)));
        for (
            mark,
            Refusal {
                reason,
                expected,
                received,
            },
        ) in steps
        {
            let width = Reason::ALL
                .iter()
                .map(|reason| reason.check().len())
                .max()
                .unwrap_or_default();
            writeln!(
                f,
                "{mark:<4}  {:<width$}  expected  {}",
                reason.check(),
                clip(expected)
            )?;
            if expected != received {
                writeln!(f, "{:<4}  {:<width$}  received  {}", "", "", clip(received))?;
            }
        }
        match self.refusal.as_ref().map(|refusal| refusal.reason) {
            Some(reason) => {
                let (status, rule, fix) = (reason.status().as_u16(), reason.rule(), reason.fix());
                writeln!(
                    f,
                    "\nrefused: {reason} ({status})\nrule: {rule}\nfix: {fix}"
                )?;
            }
            None => writeln!(f, "\nthe call would pass")?,
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "\n{note}"))
    }
}
