//! Which of a caller's headers reach the webhook.

use std::collections::HashSet;

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{AUTHORIZATION, CONNECTION, HOST},
};
use webhook_auth_proxy_config::{Config, Mode, ReservedHeader};
use webhook_auth_proxy_status::Credential;

use crate::{
    jwt::Bearer,
    principal::{Grounds, Principal},
};

/// What the choice depends on.
pub(crate) struct Forwarding<'a> {
    pub config: &'a Config,
    pub sent: &'a HeaderMap,
    pub grounds: Grounds,
    pub principal: Option<&'a Principal>,
    pub is_aggregated: bool,
}

enum Fate {
    Listed,
    /// Between the caller and the webhook, but not on the list.
    Unlisted,
    /// It ends at the proxy, in either mode.
    Consumed,
}

impl Forwarding<'_> {
    /// `dropped` is told of each header that `enforce` takes away from what may be a rightful caller.
    pub(crate) fn copy_to(&self, headers: &mut HeaderMap, mut dropped: impl FnMut(&HeaderName)) {
        // Only a verified review is held to the list. Open routes serve callers with credentials of their own.
        let is_strict = self.config.mode == Mode::Enforce && self.grounds == Grounds::Verified;
        let hop_by_hop = self.named_as_hop_by_hop();
        for (name, value) in self.sent {
            match self.fate(name, value, &hop_by_hop) {
                Fate::Listed => {}
                Fate::Consumed => continue,
                Fate::Unlisted => {
                    match self.grounds {
                        Grounds::Verified => dropped(name),
                        Grounds::Unverified if name == AUTHORIZATION => dropped(name),
                        _ => {}
                    }
                    if is_strict {
                        continue;
                    }
                }
            }
            headers.append(name, value.clone());
        }

        let aggregator = self
            .config
            .aggregator
            .as_ref()
            .filter(|_| self.is_aggregated);
        if let Some(host) = aggregator.and_then(|aggregator| aggregator.service_host.clone()) {
            headers.insert(HOST, host);
        } else if !self.sent.contains_key(HOST) {
            headers.insert(HOST, HeaderValue::from_static("localhost"));
        }
    }

    fn fate(
        &self,
        name: &HeaderName,
        value: &HeaderValue,
        hop_by_hop: &HashSet<HeaderName>,
    ) -> Fate {
        if name == AUTHORIZATION && self.is_for_the_proxy(value) {
            return Fate::Consumed;
        }
        if self.config.forward_headers.contains(name) {
            return Fate::Listed;
        }
        let is_consumed = match ReservedHeader::of(name.as_str()) {
            Some(ReservedHeader::Encoding) => self.grounds != Grounds::Unverified,
            Some(ReservedHeader::Relaying) => self.is_aggregated,
            Some(_) => true,
            None => false,
        };
        if is_consumed || hop_by_hop.contains(name) {
            Fate::Consumed
        } else {
            Fate::Unlisted
        }
    }

    fn is_for_the_proxy(&self, authorization: &HeaderValue) -> bool {
        self.principal.map(Principal::credential) == Some(Credential::Token)
            || Bearer::is_for_the_proxy(authorization, self.config)
    }

    fn named_as_hop_by_hop(&self) -> HashSet<HeaderName> {
        let lists = self.sent.get_all(CONNECTION).iter();
        let options = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
        options
            .filter_map(|option| HeaderName::from_bytes(option.trim_ascii()).ok())
            .collect()
    }
}
