//! The serving certificate from a Secret, without the minute or so by which a mounted copy lags.

use std::{path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::sync::Notify;
use webhook_auth_proxy_auth::lock::Lock;

use super::{
    error::{LoadError, Problem},
    mounted::Contents,
};
use crate::control::api::{Follower, NamedObject};

pub(super) struct FollowedSecret {
    follower: Follower,
    latest: Arc<Lock<Option<Contents>>>,
}

impl FollowedSecret {
    /// Notifies `wake` after every read.
    pub(super) fn start(name: &str, service_account_dir: &Path, wake: Arc<Notify>) -> Self {
        let latest = Arc::new(Lock::new(None));
        let (secret, slot) = (name.to_owned(), Arc::clone(&latest));
        let follower = Follower::start(object(name, service_account_dir), move |read| {
            let contents = match read {
                Ok(version) => key_pair(&secret, version),
                Err(cause) => Err(LoadError::SecretUnreadable {
                    name: secret.clone(),
                    cause,
                }),
            };
            *slot.lock() = Some(contents.map_err(Problem::from));
            wake.notify_one();
        });
        Self { follower, latest }
    }

    pub(super) fn is_for(&self, name: &str, service_account_dir: &Path) -> bool {
        self.follower.object == object(name, service_account_dir)
    }

    /// `tls.crt` and `tls.key`, once the API server has answered.
    pub(super) fn latest(&self) -> Option<Contents> {
        self.latest.lock().clone()
    }
}

fn object(name: &str, service_account_dir: &Path) -> NamedObject {
    NamedObject {
        resource: "secrets",
        name: name.to_owned(),
        service_account_dir: service_account_dir.to_owned(),
    }
}

fn key_pair(name: &str, secret: &Value) -> Result<Vec<Vec<u8>>, LoadError> {
    let entry = |key: &'static str| {
        let bytes = secret["data"][key]
            .as_str()
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.ok_or_else(|| LoadError::SecretIncomplete {
            name: name.to_owned(),
            key,
        })
    };
    Ok(vec![entry("tls.crt")?, entry("tls.key")?])
}
