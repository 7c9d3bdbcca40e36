//! Connections that have shown a credential, and which of them no longer deserves its slot.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::SystemTime};

use webhook_auth_proxy_auth::Caller;

use crate::data::activity::{Activity, Stage};

#[derive(Default)]
pub(super) struct Authenticated {
    holders: HashMap<u64, Holder>,
    count_by_address: HashMap<IpAddr, usize>,
}

pub(super) struct Holder {
    pub address: IpAddr,
    pub activity: Arc<Activity>,
    /// Who made its latest call.
    pub caller: Arc<Caller>,
}

impl Authenticated {
    pub(super) fn count(&self) -> usize {
        self.holders.len()
    }

    pub(super) fn has_address(&self, address: IpAddr) -> bool {
        self.count_by_address.contains_key(&address)
    }

    pub(super) fn get_mut(&mut self, id: u64) -> Option<&mut Holder> {
        self.holders.get_mut(&id)
    }

    pub(super) fn insert(&mut self, id: u64, holder: Holder) {
        *self.count_by_address.entry(holder.address).or_default() += 1;
        self.holders.insert(id, holder);
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Holder> {
        let holder = self.holders.remove(&id)?;
        let count = self.count_by_address.get_mut(&holder.address)?;
        *count -= 1;
        if *count == 0 {
            self.count_by_address.remove(&holder.address);
        }
        Some(holder)
    }

    /// The slot that `newcomer` may have: one whose credential has ended, or else one of the subject that holds
    /// the most, if that makes their shares more even.
    pub(super) fn slot_for(&self, newcomer: &Caller, now: SystemTime) -> Option<u64> {
        let mut shares: HashMap<&str, usize> = HashMap::new();
        for (&id, holder) in &self.holders {
            if holder.caller.expires.is_some_and(|end| end < now) {
                return Some(id);
            }
            *shares.entry(&holder.caller.subject).or_default() += 1;
        }
        let own_share = shares.get(newcomer.subject.as_str()).copied().unwrap_or(0);
        let (greediest, share) = shares.into_iter().max_by_key(|&(_, share)| share)?;
        if share <= own_share + 1 {
            return None;
        }
        let theirs = self
            .holders
            .iter()
            .filter(|(_, holder)| holder.caller.subject == greediest);
        let (&id, _) =
            theirs.min_by_key(|(id, holder)| (holder.activity.stage() == Stage::Call, **id))?;
        Some(id)
    }
}
