//! The refusal table: each reason with its status, the rule behind it, and the fix.

use std::fmt;

use http::StatusCode;

macro_rules! reasons {
    ($($variant:ident $name:literal $status:ident $check:literal, rule: $rule:literal, fix: $fix:literal;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason { $($variant),+ }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            pub fn status(self) -> StatusCode {
                match self { $(Self::$variant => StatusCode::$status),+ }
            }

            /// What was being checked.
            pub fn check(self) -> &'static str {
                match self { $(Self::$variant => $check),+ }
            }

            /// Safe to tell the caller: it holds no configured value.
            pub fn rule(self) -> &'static str {
                match self { $(Self::$variant => $rule),+ }
            }

            pub fn fix(self) -> &'static str {
                match self { $(Self::$variant => $fix),+ }
            }
        }
    };
}

reasons! {
    BadPath "bad_path" BAD_REQUEST "path",
        rule: "a path must not have //, an encoded slash, a backslash or a dot segment, nor mimic another route",
        fix: "Correct the path in the hook's clientConfig.";
    NoRoute "no_route" NOT_FOUND "route",
        rule: "only paths that have a route are served",
        fix: "Add the path to `routes`, or correct the hook's clientConfig.";
    MethodNotAllowed "method_not_allowed" METHOD_NOT_ALLOWED "method",
        rule: "reviews use POST, and probes use GET or HEAD",
        fix: "If this is a health check, give it a route with `type: probe`.";
    MissingToken "missing_token" UNAUTHORIZED "credential",
        rule: "a caller must present a bearer token or a client certificate",
        fix: "Give the API server a credential for this webhook, and use `mode: observe` until it has one.";
    UntrustedCertificate "untrusted_certificate" UNAUTHORIZED "certificate",
        rule: "a client certificate must be current, allow client use, and come from the configured CA",
        fix: "Renew the caller's certificate, or correct the CA in `clientCertificates` or `aggregator`.";
    MissingUser "missing_user" UNAUTHORIZED "user",
        rule: "a call through the aggregation layer has exactly one X-Remote-User header",
        fix: "No API server sends such a call. Find out who holds the front-proxy certificate.";
    MalformedToken "malformed_token" UNAUTHORIZED "token",
        rule: "a call has one Authorization header, with a JWT that has iss, sub, aud and exp",
        fix: "Use a token from the TokenRequest API, whole and unchanged.";
    UnknownIssuer "unknown_issuer" UNAUTHORIZED "issuer",
        rule: "the token's issuer must be a configured one",
        fix: "Add the token's iss to `issuers`, exactly as it is written.";
    KeysUnavailable "keys_unavailable" SERVICE_UNAVAILABLE "keys",
        rule: "the issuer's keys, or the front-proxy CA, must have been fetched recently enough",
        fix: "See `keys` or `reloadErrors` in /status for why the fetch fails.";
    UnknownKey "unknown_key" UNAUTHORIZED "key",
        rule: "the token's kid must be among its issuer's keys",
        fix: "Check that the issuer publishes this key, and that the token is from this cluster.";
    BadSignature "bad_signature" UNAUTHORIZED "signature",
        rule: "the signature must verify with the key, under the key's own algorithm",
        fix: "The token was changed or forged. Get a new one from the issuer.";
    Expired "expired" UNAUTHORIZED "expiry",
        rule: "a token works until 60 s after its exp",
        fix: "Renew the token, and check the clocks of the node and the issuer.";
    NotYetValid "not_yet_valid" UNAUTHORIZED "start",
        rule: "a token works from 60 s before its nbf and iat",
        fix: "Check the clocks of the node and the issuer.";
    WrongAudience "wrong_audience" UNAUTHORIZED "audience",
        rule: "the token's audience must be this webhook's origin and the request's path",
        fix: "Add the hook's Service or URL to `origins`, or set the route's `audiences`.";
    NotAttested "not_attested" UNAUTHORIZED "attestation",
        rule: "the token must attest API groups, which an ordinary service account token does not",
        fix: "Ask for the attestation in the TokenRequest, for a service account that may `attest`.";
    WrongBinding "wrong_binding" UNAUTHORIZED "binding",
        rule: "the token must be bound to exactly one webhook configuration, of the route's kind",
        fix: "Bind the token to the hook's configuration, or correct the route's `binding`.";
    IssuerNotAllowed "issuer_not_allowed" FORBIDDEN "allowed issuers",
        rule: "the token's issuer must be on the route's list",
        fix: "Add the issuer to the route's `issuers`.";
    SubjectNotAllowed "subject_not_allowed" FORBIDDEN "allowed subjects",
        rule: "the caller's name must be on the list",
        fix: "If it is an API server, add it to `clientCertificates.names`, `aggregator.callers` or the route's `subjects`.";
    ConfigurationNotAllowed "configuration_not_allowed" FORBIDDEN "allowed configurations",
        rule: "the token's webhook configuration must be on the route's list",
        fix: "Add it to the route's `configurations`.";
    BodyTooLarge "body_too_large" PAYLOAD_TOO_LARGE "size",
        rule: "a body must fit its route's size limit, and a probe has none",
        fix: "Raise `limits.maxBodySize`, or `limits.maxConversionSize` for a conversion.";
    BodyTimeout "body_timeout" REQUEST_TIMEOUT "body",
        rule: "a body must arrive within its deadline",
        fix: "Look for a slow network, or raise `limits.bodyTimeout`.";
    MalformedReview "malformed_review" BAD_REQUEST "review",
        rule: "the body must be one unambiguous application/json review of the route's type",
        fix: "Send an AdmissionReview with a request. A conversion needs a route with `type: conversion`.";
    GroupNotAttested "group_not_attested" FORBIDDEN "API group",
        rule: "the review's resource and kind must be in an API group that the token attests",
        fix: "Use a token for that group or for `*`. List a subresource's foreign kind in `subresourceKinds`.";
    KindMismatch "kind_mismatch" FORBIDDEN "object",
        rule: "the objects in a review must be of the review's kind",
        fix: "No API server sends such a review. Find out who holds the token.";
    Overloaded "overloaded" SERVICE_UNAVAILABLE "capacity",
        rule: "connections and buffered bytes are limited",
        fix: "Add replicas, or raise `limits.maxConnections` or `limits.maxBufferedSize`.";
    UpstreamUnavailable "upstream_unavailable" BAD_GATEWAY "webhook",
        rule: "the webhook must accept the connection and answer",
        fix: "Check that the webhook runs and listens at `upstream.url`.";
    UpstreamTimeout "upstream_timeout" GATEWAY_TIMEOUT "deadline",
        rule: "the webhook must answer within the caller's timeout",
        fix: "Find what slows the webhook, or raise the hook's timeoutSeconds.";
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
