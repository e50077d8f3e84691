//! Which machine is behind each home and URL.

use std::{path::Path, sync::Arc};

use t3threads_api::config::Place;
use t3threads_t3::{are_separate_homes, environment_id};

use super::Engine;
use crate::store;

impl Engine {
    /// Records the machine that answers at a home or a URL, or that it is none that we use.
    pub(crate) async fn set_machine_at(self: &Arc<Self>, place: &Place, id: Option<&str>) {
        let address = place.address();
        let previous = match id {
            _ if place.environment_id().is_some() => return,
            Some(id) => self.places.lock().insert(address.clone(), id.into()),
            None => self.places.lock().remove(&address),
        };
        if previous.as_deref() == id {
            return;
        }
        // It may turn out to be a machine that is left out, which stops its link.
        self.review();
        let id = id.map(str::to_owned);
        let save = move |db: &rusqlite::Connection| match &id {
            Some(id) => store::mirror::save_place(db, &address, id),
            None => store::mirror::forget_place(db, &address),
        };
        if let Err(error) = self.store.write(save).await {
            tracing::warn!("{error}");
        }
    }

    /// The home that had this id before `home` did, and still has it. `home` is then a copy.
    pub(crate) fn original_home(&self, home: &Path, id: &str) -> Option<String> {
        let places = self.places.lock();
        let known: Vec<_> =
            places.iter().filter(|(_, known)| *known == id).map(|(address, _)| address.clone()).collect();
        drop(places);
        if known.iter().any(|address| Path::new(address) == home) {
            return None;
        }
        known.into_iter().find(|address| {
            let other = Path::new(address);
            other.is_absolute()
                && are_separate_homes(home, other)
                && environment_id(other).as_deref() == Some(id)
        })
    }
}
