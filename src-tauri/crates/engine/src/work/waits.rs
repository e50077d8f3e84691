//! Which threads wait for which, by what is in the ledger.

use std::collections::HashMap;

use t3threads_api::{Code, Error, Result};

use super::{address::Address, ledger::Ledger};
use crate::machine::mirror::QUEUED;

impl Ledger {
    /// By machine and thread: what of ours will wake it.
    pub fn wakers(&self) -> HashMap<&str, HashMap<String, Vec<String>>> {
        let watchers =
            self.watchers.values().filter(|watcher| watcher.awaits_completion() && !watcher.is_stranded());
        let watchers = watchers.filter_map(|watcher| Some((watcher.caller.as_ref()?, Some(&watcher.id))));
        let parcels = self.fronts().filter(|parcel| parcel.will_wake()).map(|parcel| (&parcel.to, None));
        let mut wakers: HashMap<&str, HashMap<String, Vec<String>>> = HashMap::new();
        for (address, watcher) in watchers.chain(parcels) {
            let Some(machine) = &address.environment_id else { continue };
            let causes = wakers.entry(machine).or_default().entry(address.thread.clone()).or_default();
            match watcher {
                Some(id) => causes.push(format!("watcher {id}")),
                None if causes.last().is_some_and(|cause| cause == QUEUED) => {}
                None => causes.push(QUEUED.into()),
            }
        }
        wakers
    }

    /// Fails if `caller`, by waiting for `targets`, would in the end be waiting for itself.
    pub fn refuse_cycle<'a>(
        &'a self,
        caller: &Address,
        targets: impl Iterator<Item = &'a Address>,
    ) -> Result<()> {
        let mut chains: Vec<Vec<&Address>> = targets.map(|target| vec![target]).collect();
        let mut visited: Vec<&Address> = Vec::new();
        while let Some(chain) = chains.pop() {
            let last = chain[chain.len() - 1];
            if last.same_thread(caller) {
                let chain: Vec<_> = chain.into_iter().map(Address::reference).collect();
                let message = format!(
                    "This would close a cycle in which nobody wakes: you wait for {}, which is you. Leave that thread out.",
                    chain.join(", which waits for ")
                );
                return Err(Error::new(Code::WatchCycle, message));
            }
            if visited.iter().any(|seen| seen.same_thread(last)) {
                continue;
            }
            visited.push(last);
            let its_own = self
                .watchers
                .values()
                .filter(|watcher| watcher.caller.as_ref().is_some_and(|waiter| waiter.same_thread(last)));
            let awaited =
                its_own.filter(|watcher| watcher.awaits_completion()).flat_map(|watcher| &watcher.targets);
            chains.extend(awaited.map(|target| [&chain[..], &[&target.address]].concat()));
        }
        Ok(())
    }
}
