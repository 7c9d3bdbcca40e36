//! The connection limits.
//!
//! A connection is a stranger until it shows a credential. Strangers have seats of their own, and when those
//! are full the address that holds the most gives one up. So a flood displaces itself first.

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

use crate::telemetry::metric;
use webhook_auth_proxy_auth::lock::Lock;

/// Each has its own seats, and only a stranger's can be taken away.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Standing {
    Stranger,
    /// Let through by `observe`. It may be the API server, or someone who is waiting for `enforce` to lock it out.
    Observed,
    Known,
}

#[derive(Clone, Default)]
pub(crate) struct Seats(Arc<Lock<Table>>);

#[derive(Default)]
struct Table {
    next_id: u64,
    strangers: HashMap<IpAddr, BTreeMap<u64, Arc<Occupant>>>,
    /// By standing.
    counts: [usize; 3],
}

#[derive(Default)]
struct Occupant {
    is_busy: AtomicBool,
    eviction: Notify,
}

pub(crate) struct Seat {
    seats: Seats,
    pub peer: IpAddr,
    id: u64,
    standing: Lock<Standing>,
    occupant: Arc<Occupant>,
}

impl Seats {
    pub(crate) fn take(&self, peer: IpAddr, limit: usize) -> Seat {
        let mut table = self.0.lock();
        while table.counts[Standing::Stranger as usize] >= limit && table.evict() {}
        let (id, occupant) = (table.next_id, Arc::default());
        table.next_id += 1;
        table.counts[Standing::Stranger as usize] += 1;
        table
            .strangers
            .entry(peer)
            .or_default()
            .insert(id, Arc::clone(&occupant));
        Seat {
            seats: self.clone(),
            peer,
            id,
            standing: Lock::new(Standing::Stranger),
            occupant,
        }
    }

    pub(crate) fn evict_a_stranger(&self) -> bool {
        self.0.lock().evict()
    }

    /// Connections that have shown no credential, and those that have.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let [strangers, observed, known] = self.0.lock().counts;
        (strangers + observed, known)
    }
}

impl Table {
    /// A conversion has no credential, so calls in flight are spared where possible. An address's newer half
    /// always is: it may hold the API server's handshake.
    fn evict(&mut self) -> bool {
        let candidates = self.strangers.iter().filter_map(|(peer, held)| {
            let older_half = held.iter().take(held.len().div_ceil(2));
            let mut idle = older_half.filter(|(_, occupant)| !occupant.is_busy.load(Relaxed));
            let idle = idle.next().map(|(id, _)| id);
            Some((
                held.len(),
                idle.is_some(),
                Reverse(*idle.or(held.keys().next())?),
                *peer,
            ))
        });
        let Some(victim) = candidates
            .max()
            .and_then(|(_, _, id, peer)| self.remove_stranger(peer, id.0))
        else {
            return false;
        };
        victim.eviction.notify_one();
        metrics::counter!(metric::CONNECTIONS_DROPPED, "cause" => "evicted").increment(1);
        true
    }

    fn remove_stranger(&mut self, peer: IpAddr, id: u64) -> Option<Arc<Occupant>> {
        let held = self.strangers.get_mut(&peer)?;
        let occupant = held.remove(&id)?;
        if held.is_empty() {
            self.strangers.remove(&peer);
        }
        self.counts[Standing::Stranger as usize] -= 1;
        Some(occupant)
    }

    /// Returns false if the seat has been taken away already.
    fn vacate(&mut self, seat: &Seat, standing: Standing) -> bool {
        if standing == Standing::Stranger {
            return self.remove_stranger(seat.peer, seat.id).is_some();
        }
        self.counts[standing as usize] -= 1;
        true
    }
}

impl Seat {
    pub(crate) fn standing(&self) -> Standing {
        *self.standing.lock()
    }

    /// Returns false when the seats of that standing are full.
    pub(crate) fn promote(&self, to: Standing, limit: usize) -> bool {
        let mut standing = self.standing.lock();
        if *standing < to {
            let mut table = self.seats.0.lock();
            if table.counts[to as usize] < limit && table.vacate(self, *standing) {
                table.counts[to as usize] += 1;
                *standing = to;
            }
        }
        *standing >= to
    }

    /// A call is in flight until the result is dropped.
    pub(crate) fn busy(&self) -> Busy<'_> {
        self.occupant.is_busy.store(true, Relaxed);
        Busy(&self.occupant)
    }

    pub(crate) async fn evicted(&self) {
        self.occupant.eviction.notified().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let standing = self.standing();
        self.seats.0.lock().vacate(self, standing);
    }
}

pub(crate) struct Busy<'a>(&'a Occupant);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.is_busy.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::{Standing::Known, *};

    #[test]
    fn a_flood_displaces_only_its_own_address() {
        let seats = Seats::default();
        let api_server = seats.take([10, 0, 0, 1].into(), 4);
        let flood: Vec<_> = (0..100)
            .map(|_| seats.take([10, 0, 0, 2].into(), 4))
            .collect();
        assert_eq!(seats.counts(), (4, 0));
        assert!(
            !flood[0].promote(Known, 4),
            "the oldest of the flood has lost its seat"
        );
        assert!(api_server.promote(Known, 4));
        drop((api_server, flood));
        assert_eq!(seats.counts(), (0, 0));
    }

    #[test]
    fn a_call_in_flight_outlasts_silence_from_many_addresses() {
        let seats = Seats::default();
        let converting = seats.take([10, 0, 0, 1].into(), 4);
        let _call = converting.busy();
        let _flood: Vec<_> = (0..100)
            .map(|host| seats.take([10, 0, 1, host].into(), 4))
            .collect();
        assert!(converting.promote(Known, 4));
    }

    #[test]
    fn calls_in_flight_do_not_push_out_a_newcomer() {
        let (seats, address) = (Seats::default(), [10, 0, 0, 1].into());
        let [a, b, c, newcomer] = [(); 4].map(|()| seats.take(address, 4));
        let _calls = [a.busy(), b.busy(), c.busy()];
        let _next = seats.take(address, 4);
        assert!(newcomer.promote(Known, 4));
    }
}
