//! What a call has proved about its caller, whether or not it passed. It tells a rightful caller that is
//! locked out from an impostor, and never decides a call.

use std::sync::Arc;

use http::HeaderMap;
use webhook_auth_proxy_pki::Presented;
use webhook_auth_proxy_status::{Credential, Validity};

#[derive(Default)]
pub struct Evidence {
    /// The kind of credential that decided the call.
    pub credential: Option<Credential>,
    /// Only where a certificate decided the call.
    pub certificate: Option<Arc<Presented>>,
    /// Of the CAs that vouch for the certificate, once it has verified.
    pub ca: Option<Validity>,
    /// The certificate would have passed, but for its dates. Never set for a token, since anyone may have kept an old one.
    pub is_only_out_of_date: bool,
    /// The caller was not accepted, and the headers say that its address only passed the call on.
    pub is_relayed: bool,
}

/// A user's call through `pods/proxy` or `services/proxy` comes from an API server's address. That server adds
/// `X-Forwarded-For` and removes `X-Remote-User`. Its own calls have neither header, or both through the aggregator.
pub(crate) fn is_relayed(headers: &HeaderMap) -> bool {
    headers.contains_key("x-forwarded-for") && !headers.contains_key("x-remote-user")
}
