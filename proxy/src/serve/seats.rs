//! The connection limits.
//!
//! A connection is a stranger until it shows a credential. Strangers have seats of their own, and when those
//! are full the address that holds the most gives up its oldest. So a flood only ever displaces itself.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;

use crate::{lock::Lock, telemetry::metric};

#[derive(Clone, Default)]
pub struct Seats(Arc<Lock<Table>>);

#[derive(Default)]
struct Table {
    next_id: u64,
    strangers: HashMap<IpAddr, BTreeMap<u64, Arc<Notify>>>,
    stranger_count: usize,
    known_count: usize,
}

pub struct Seat {
    seats: Seats,
    pub peer: IpAddr,
    id: u64,
    is_known: AtomicBool,
    eviction: Arc<Notify>,
}

impl Seats {
    pub fn take(&self, peer: IpAddr, limit: usize) -> Seat {
        let mut table = self.0.lock();
        while table.stranger_count >= limit && table.evict() {}
        let (id, eviction) = (table.next_id, Arc::new(Notify::new()));
        table.next_id += 1;
        table.stranger_count += 1;
        table.strangers.entry(peer).or_default().insert(id, Arc::clone(&eviction));
        Seat { seats: self.clone(), peer, id, is_known: AtomicBool::new(false), eviction }
    }

    pub fn evict_a_stranger(&self) -> bool {
        self.0.lock().evict()
    }

    /// Strangers, and connections that have shown a credential.
    pub fn counts(&self) -> (usize, usize) {
        let table = self.0.lock();
        (table.stranger_count, table.known_count)
    }
}

impl Table {
    fn evict(&mut self) -> bool {
        let oldest_of_each =
            self.strangers.iter().filter_map(|(peer, held)| Some((held.len(), *held.keys().next()?, *peer)));
        let victim = oldest_of_each.max_by_key(|&(held, id, _)| (held, std::cmp::Reverse(id)));
        let Some(eviction) = victim.and_then(|(_, id, peer)| self.remove_stranger(peer, id)) else {
            return false;
        };
        eviction.notify_one();
        metrics::counter!(metric::CONNECTIONS_DROPPED, "cause" => "evicted").increment(1);
        true
    }

    fn remove_stranger(&mut self, peer: IpAddr, id: u64) -> Option<Arc<Notify>> {
        let held = self.strangers.get_mut(&peer)?;
        let eviction = held.remove(&id)?;
        if held.is_empty() {
            self.strangers.remove(&peer);
        }
        self.stranger_count -= 1;
        Some(eviction)
    }
}

impl Seat {
    /// Moves to a seat that cannot be taken away. Returns false when those are full.
    pub fn promote(&self, limit: usize) -> bool {
        if self.is_known.load(Relaxed) {
            return true;
        }
        let mut table = self.seats.0.lock();
        let has_room = table.known_count < limit && table.remove_stranger(self.peer, self.id).is_some();
        table.known_count += usize::from(has_room);
        self.is_known.store(has_room, Relaxed);
        has_room
    }

    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut table = self.seats.0.lock();
        if self.is_known.load(Relaxed) {
            table.known_count -= 1;
        } else {
            table.remove_stranger(self.peer, self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_address() {
        let seats = Seats::default();
        let api_server = seats.take([10, 0, 0, 1].into(), 4);
        let flood: Vec<_> = (0..100).map(|_| seats.take([10, 0, 0, 2].into(), 4)).collect();
        assert_eq!(seats.counts(), (4, 0));
        assert!(!flood[0].promote(4), "the oldest of the flood has lost its seat");
        assert!(api_server.promote(4));
        drop((api_server, flood));
        assert_eq!(seats.counts(), (0, 0));
    }
}
