//! Idle connections to the webhook.
//!
//! Bytes that a webhook sends late look like the answer to the next request. So a connection serves only one caller.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use webhook_auth_proxy_auth::{Caller, lock::Lock};

use super::connection::Connection;

/// Node closes an idle connection after 5 s. Closing first means that no call races that close.
const MAX_IDLE: Duration = Duration::from_secs(3);

/// Whose calls a connection carries.
#[derive(Clone)]
pub(crate) enum Owner {
    Verified(Arc<Caller>),
    /// Known only by the id of its own connection.
    Anonymous(u64),
}

struct Idle {
    connection: Box<Connection>,
    until: Instant,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Newest last, and taken from there, so that spare connections age and go.
    verified: Lock<Vec<(Arc<Caller>, Idle)>>,
    anonymous: Lock<HashMap<u64, Idle>>,
}

impl Pool {
    pub(super) fn take(&self, owner: &Owner) -> Option<Box<Connection>> {
        loop {
            let mut idle = self.remove(owner)?;
            if Instant::now() < idle.until && idle.connection.is_quiet() {
                return Some(idle.connection);
            }
        }
    }

    fn remove(&self, owner: &Owner) -> Option<Idle> {
        match owner {
            Owner::Verified(caller) => {
                let mut all = self.verified.lock();
                let newest = all
                    .iter()
                    .rposition(|(own, _)| own.subject == caller.subject)?;
                Some(all.remove(newest).1)
            }
            Owner::Anonymous(id) => self.anonymous.lock().remove(id),
        }
    }

    /// `keep_alive` is how long the webhook says that it keeps the connection.
    pub(super) fn keep(
        &self,
        owner: Owner,
        connection: Box<Connection>,
        keep_alive: Option<Duration>,
    ) {
        let until = Instant::now() + keep_alive.map_or(MAX_IDLE, |time| MAX_IDLE.min(time / 2));
        let idle = Idle { connection, until };
        match owner {
            Owner::Verified(caller) => self.verified.lock().push((caller, idle)),
            Owner::Anonymous(id) => drop(self.anonymous.lock().insert(id, idle)),
        }
    }

    pub(super) fn forget(&self, anonymous: u64) {
        self.remove(&Owner::Anonymous(anonymous));
    }

    pub(super) fn close_expired(&self) {
        let now = Instant::now();
        // They are closed once the locks are free again, since calls wait for those.
        let _verified: Vec<_> = self
            .verified
            .lock()
            .extract_if(.., |(_, idle)| idle.until <= now)
            .collect();
        let _anonymous: Vec<_> = self
            .anonymous
            .lock()
            .extract_if(|_, idle| idle.until <= now)
            .collect();
    }
}
