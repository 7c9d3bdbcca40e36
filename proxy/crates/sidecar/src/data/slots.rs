//! The connection limits.
//!
//! A connection is anonymous until it shows a credential. Anonymous connections have slots of their own, and
//! when those are full the address that holds the most gives one up. So a flood displaces itself first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;
use webhook_auth_proxy_auth::lock::Lock;

use crate::telemetry::metric;

/// Each class has its own slots, and only an anonymous connection's can be taken away.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Class {
    Anonymous,
    /// Let through by `observe`. It may be the API server, or someone who is waiting for `enforce` to lock it out.
    Observed,
    Authenticated,
}

#[derive(Clone, Default)]
pub(crate) struct Slots(Arc<Lock<Table>>);

#[derive(Default)]
struct Table {
    next_id: u64,
    /// For each address, oldest first.
    anonymous: HashMap<IpAddr, BTreeMap<u64, Arc<Activity>>>,
    /// By class.
    counts: [usize; 3],
}

#[derive(Default)]
struct Activity {
    has_call_in_flight: AtomicBool,
    eviction: Notify,
}

pub(crate) struct ConnectionSlot {
    slots: Slots,
    pub address: IpAddr,
    id: u64,
    class: Lock<Class>,
    activity: Arc<Activity>,
}

/// The connection with the highest rank is evicted. Earlier fields weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EvictionRank {
    /// The address that holds the most is the likeliest flood.
    held_by_address: usize,
    /// A conversion has no credential, so calls in flight are spared where possible.
    is_idle: bool,
    /// The oldest has had the longest to show a credential.
    id: Reverse<u64>,
    address: IpAddr,
}

impl EvictionRank {
    /// Of one address's first connection to go. Its newer half is spared: it may hold the API server's handshake.
    fn of(address: IpAddr, held: &BTreeMap<u64, Arc<Activity>>) -> Option<Self> {
        let mut older_half = held.iter().take(held.len().div_ceil(2));
        let idle = older_half.find(|(_, activity)| !activity.has_call_in_flight.load(Relaxed));
        let (&id, _) = idle.or(held.first_key_value())?;
        Some(Self {
            held_by_address: held.len(),
            is_idle: idle.is_some(),
            id: Reverse(id),
            address,
        })
    }
}

impl Slots {
    pub(crate) fn take(&self, address: IpAddr, limit: usize) -> ConnectionSlot {
        let mut table = self.0.lock();
        while table.counts[Class::Anonymous as usize] >= limit && table.evict() {}
        let (id, activity) = (table.next_id, Arc::default());
        table.next_id += 1;
        table.counts[Class::Anonymous as usize] += 1;
        table
            .anonymous
            .entry(address)
            .or_default()
            .insert(id, Arc::clone(&activity));
        ConnectionSlot {
            slots: self.clone(),
            address,
            id,
            class: Lock::new(Class::Anonymous),
            activity,
        }
    }

    pub(crate) fn evict_anonymous(&self) -> bool {
        self.0.lock().evict()
    }

    /// Connections that have shown no credential, and those that have.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let [anonymous, observed, authenticated] = self.0.lock().counts;
        (anonymous + observed, authenticated)
    }
}

impl Table {
    fn evict(&mut self) -> bool {
        let ranks = self
            .anonymous
            .iter()
            .filter_map(|(address, held)| EvictionRank::of(*address, held));
        let Some(highest) = ranks.max() else {
            return false;
        };
        if let Some(activity) = self.remove_anonymous(highest.address, highest.id.0) {
            activity.eviction.notify_one();
        }
        metrics::counter!(metric::CONNECTIONS_DROPPED, "cause" => "evicted").increment(1);
        true
    }

    fn remove_anonymous(&mut self, address: IpAddr, id: u64) -> Option<Arc<Activity>> {
        let held = self.anonymous.get_mut(&address)?;
        let activity = held.remove(&id)?;
        if held.is_empty() {
            self.anonymous.remove(&address);
        }
        self.counts[Class::Anonymous as usize] -= 1;
        Some(activity)
    }

    /// Returns false if the slot has been taken away already.
    fn release(&mut self, slot: &ConnectionSlot, class: Class) -> bool {
        if class == Class::Anonymous {
            return self.remove_anonymous(slot.address, slot.id).is_some();
        }
        self.counts[class as usize] -= 1;
        true
    }
}

impl ConnectionSlot {
    pub(crate) fn is_authenticated(&self) -> bool {
        *self.class.lock() == Class::Authenticated
    }

    /// Returns false when the authenticated slots are full.
    pub(crate) fn mark_authenticated(&self, limit: usize) -> bool {
        self.promote(Class::Authenticated, limit)
    }

    pub(crate) fn mark_observed(&self, limit: usize) {
        self.promote(Class::Observed, limit);
    }

    fn promote(&self, to: Class, limit: usize) -> bool {
        let mut class = self.class.lock();
        if *class < to {
            let mut table = self.slots.0.lock();
            if table.counts[to as usize] < limit && table.release(self, *class) {
                table.counts[to as usize] += 1;
                *class = to;
            }
        }
        *class >= to
    }

    pub(crate) fn begin_call(&self) -> InFlight<'_> {
        self.activity.has_call_in_flight.store(true, Relaxed);
        InFlight(&self.activity)
    }

    pub(crate) async fn evicted(&self) {
        self.activity.eviction.notified().await;
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let class = *self.class.lock();
        self.slots.0.lock().release(self, class);
    }
}

/// A call, until it is dropped.
pub(crate) struct InFlight<'a>(&'a Activity);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.has_call_in_flight.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_address() {
        let slots = Slots::default();
        let api_server = slots.take([10, 0, 0, 1].into(), 4);
        let flood: Vec<_> = (0..100)
            .map(|_| slots.take([10, 0, 0, 2].into(), 4))
            .collect();
        assert_eq!(slots.counts(), (4, 0));
        assert!(
            !flood[0].mark_authenticated(4),
            "the oldest of the flood has lost its slot"
        );
        assert!(api_server.mark_authenticated(4));
        drop((api_server, flood));
        assert_eq!(slots.counts(), (0, 0));
    }

    #[test]
    fn a_call_in_flight_outlasts_silence_from_many_addresses() {
        let slots = Slots::default();
        let converting = slots.take([10, 0, 0, 1].into(), 4);
        let _call = converting.begin_call();
        let _flood: Vec<_> = (0..100)
            .map(|host| slots.take([10, 0, 1, host].into(), 4))
            .collect();
        assert!(converting.mark_authenticated(4));
    }

    #[test]
    fn calls_in_flight_do_not_push_out_a_newcomer() {
        let (slots, address) = (Slots::default(), [10, 0, 0, 1].into());
        let [a, b, c, newcomer] = [(); 4].map(|()| slots.take(address, 4));
        let _calls = [a.begin_call(), b.begin_call(), c.begin_call()];
        let _next = slots.take(address, 4);
        assert!(newcomer.mark_authenticated(4));
    }
}
