//! The connection limits.
//!
//! A connection is anonymous until it shows a credential. Anonymous connections have slots of their own, and
//! only theirs are ever closed to make room. So a flood displaces itself.

mod anonymous;
mod authenticated;

use std::{
    collections::HashSet,
    net::IpAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;
use webhook_auth_proxy_auth::{Caller, lock::Lock};

use self::{
    anonymous::Anonymous,
    authenticated::{Authenticated, Holder},
};
use super::activity::Activity;
use crate::telemetry::metric;

/// When the slots first fill up, any address may be an API server that has yet to finish a handshake.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_secs(1);
/// Slots that have had room for this long count as filling up anew.
const CALM: Duration = Duration::from_secs(10);
/// However short of file descriptors the process is, a caller must get as far as its credential.
const MIN_ANONYMOUS: usize = 8;

#[derive(Clone)]
pub(crate) struct Slots {
    table: Arc<Lock<Table>>,
    /// As many connections of all kinds as there are file descriptors for.
    max_open: usize,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    anonymous: Anonymous,
    /// Let through by `observe`. Each may be the API server's, or wait for `enforce` to lock that out.
    observed: HashSet<u64>,
    authenticated: Authenticated,
    crowding: Option<Crowding>,
}

/// A time in which the anonymous slots keep being full.
#[derive(Clone, Copy)]
struct Crowding {
    began: Instant,
    last_seen: Instant,
}

pub(crate) struct ConnectionSlot {
    slots: Slots,
    pub id: u64,
    pub address: IpAddr,
    pub activity: Arc<Activity>,
}

impl Slots {
    pub(crate) fn new(max_open: usize) -> Self {
        Self {
            table: Arc::default(),
            max_open,
        }
    }

    /// Evicts whoever it must.
    pub(crate) fn take(&self, address: IpAddr, limit: usize) -> ConnectionSlot {
        let (mut table, now) = (self.table.lock(), Instant::now());
        while self.is_full(&table, limit) && table.evict(Spare::Nobody, now) {}
        self.add(&mut table, address, now)
    }

    /// `None` while the slots are full of what may be an API server's burst. The newcomer should then wait
    /// for one of those to show its credential, since evicting it would fail a call.
    pub(crate) fn try_take(&self, address: IpAddr, limit: usize) -> Option<ConnectionSlot> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        while self.is_full(&table, limit) {
            let is_in_doubt = now - table.note_crowding(now) < BENEFIT_OF_THE_DOUBT;
            let spare = if is_in_doubt {
                Spare::AllBursts
            } else {
                Spare::KnownAddresses
            };
            if !table.evict(spare, now) {
                // Those who queue behind a slow webhook are no flood, and must not push each other out later.
                if table.anonymous.are_all_spared() {
                    table.crowding = None;
                }
                return None;
            }
        }
        Some(self.add(&mut table, address, now))
    }

    pub(crate) fn evict_anonymous(&self) -> bool {
        self.table.lock().evict(Spare::Nobody, Instant::now())
    }

    /// Connections that have shown no credential, and those that have.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let table = self.table.lock();
        (
            table.anonymous.count() + table.observed.len(),
            table.authenticated.count(),
        )
    }

    fn is_full(&self, table: &Table, limit: usize) -> bool {
        let room = self
            .max_open
            .saturating_sub(table.authenticated.count() + table.observed.len());
        table.anonymous.count() >= limit.min(room.max(MIN_ANONYMOUS))
    }

    fn add(&self, table: &mut Table, address: IpAddr, now: Instant) -> ConnectionSlot {
        let (id, activity) = (table.next_id, Arc::new(Activity::new(now)));
        table.next_id += 1;
        table.anonymous.insert(address, id, Arc::clone(&activity));
        ConnectionSlot {
            slots: self.clone(),
            id,
            address,
            activity,
        }
    }
}

/// Whose young connections are not evicted.
#[derive(Clone, Copy)]
enum Spare {
    Nobody,
    /// Addresses that have shown a credential on another connection.
    KnownAddresses,
    AllBursts,
}

impl Table {
    /// Gives the time at which it began.
    fn note_crowding(&mut self, now: Instant) -> Instant {
        let ongoing = self
            .crowding
            .filter(|crowding| now - crowding.last_seen < CALM);
        let began = ongoing.map_or(now, |crowding| crowding.began);
        self.crowding = Some(Crowding {
            began,
            last_seen: now,
        });
        began
    }

    fn evict(&mut self, spare: Spare, now: Instant) -> bool {
        let may_burst = |address| match spare {
            Spare::Nobody => false,
            Spare::KnownAddresses => self.authenticated.has_address(address),
            Spare::AllBursts => true,
        };
        let Some(evicted) = self.anonymous.remove_least_deserving(may_burst, now) else {
            return false;
        };
        evicted.eviction.notify_one();
        metrics::counter!(metric::CONNECTIONS_DROPPED, "cause" => "evicted").increment(1);
        true
    }

    /// Its holder becomes anonymous again. Closing it could race a call with a fresh credential.
    fn free_authenticated_slot(&mut self, newcomer: &Caller) -> bool {
        let Some(id) = self.authenticated.slot_for(newcomer, SystemTime::now()) else {
            return false;
        };
        if let Some(holder) = self.authenticated.remove(id) {
            self.anonymous.insert(holder.address, id, holder.activity);
        }
        true
    }

    /// Returns false if the slot has been taken away already.
    fn release(&mut self, slot: &ConnectionSlot) -> bool {
        self.anonymous.remove(slot.address, slot.id).is_some()
            || self.observed.remove(&slot.id)
            || self.authenticated.remove(slot.id).is_some()
    }
}

impl ConnectionSlot {
    pub(crate) fn is_authenticated(&self) -> bool {
        self.slots
            .table
            .lock()
            .authenticated
            .get_mut(self.id)
            .is_some()
    }

    /// Returns false when the authenticated slots are full.
    pub(crate) fn mark_authenticated(&self, caller: &Arc<Caller>, limit: usize) -> bool {
        let mut table = self.slots.table.lock();
        if let Some(holder) = table.authenticated.get_mut(self.id) {
            holder.caller = Arc::clone(caller);
            return true;
        }
        let has_room = table.authenticated.count() < limit || table.free_authenticated_slot(caller);
        if !has_room || !table.release(self) {
            return false;
        }
        let holder = Holder {
            address: self.address,
            activity: Arc::clone(&self.activity),
            caller: Arc::clone(caller),
        };
        table.authenticated.insert(self.id, holder);
        true
    }

    pub(crate) fn mark_observed(&self, limit: usize) {
        let mut table = self.slots.table.lock();
        if table.observed.len() < limit && table.anonymous.remove(self.address, self.id).is_some() {
            table.observed.insert(self.id);
        }
    }

    pub(crate) async fn evicted(&self) {
        self.activity.eviction.notified().await;
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.slots.table.lock().release(self);
    }
}

#[cfg(test)]
mod tests;
