//! Stand-ins for Clerk and T3's relay, on one loopback port.

pub(crate) mod devices;
mod routes;

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::Value;
use tokio::sync::oneshot;

use crate::Sim;
use crate::clock::{self, Millis};
use crate::dpop::Verifier;
use crate::server::{Shared, lock};

#[derive(Clone, Debug, Default)]
pub struct CloudFaults {
    /// Every request to Clerk gets this status, with a page as a proxy would give it.
    pub clerk_status: Option<u16>,
    pub relay_status: Option<u16>,
    /// The `Retry-After` that comes with those.
    pub retry_after_seconds: Option<u64>,
    pub clock_skew_seconds: i64,
    /// Each of Clerk's tokens comes with a new client token, and the old one stops working.
    pub rotates: bool,
    /// Tokens from Clerk and from the relay last this long, instead of a minute and half an hour.
    pub token_seconds: Option<i64>,
    /// An active session expires this long from now, instead of in a week.
    pub session_seconds: Option<i64>,
    /// Clerk lists this user's session as expired.
    pub lists_expired_session: Option<String>,
    /// Added to each list of machines.
    pub extra_entries: Vec<Value>,
    /// The relay's codes claim to be for this origin.
    pub code_origin: Option<String>,
}

struct Link {
    user: String,
    label: String,
    environment_id: String,
    origin: String,
    machine: Arc<Shared>,
}

/// A token from Clerk or the relay. Only the relay's have a key.
struct Pass {
    user: String,
    key: Option<String>,
    expires_at: Millis,
}

#[derive(Default)]
struct Books {
    /// By client token: who is signed in with it.
    clients: HashMap<String, Option<String>>,
    passes: HashMap<String, Pass>,
    links: Vec<Link>,
    requests: Vec<String>,
    faults: CloudFaults,
}

impl Books {
    fn now(&self) -> Millis {
        clock::real_now() + self.faults.clock_skew_seconds * 1000
    }
}

struct Services {
    origin: String,
    books: Mutex<Books>,
    proofs: Verifier,
}

/// Dropping it stops the server.
pub struct Cloud {
    services: Arc<Services>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Cloud {
    pub fn start() -> Cloud {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a fresh listener");
        let origin = crate::home::origin(listener.local_addr().expect("a bound listener").port());
        let services = Arc::new(Services { origin, books: Mutex::default(), proofs: Verifier::default() });
        let (router, (stop, stopped)) = (routes::router(services.clone()), oneshot::channel());
        let thread = std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a fresh listener");
                tokio::select! {
                    _ = axum::serve(listener, router).into_future() => {}
                    _ = stopped => {}
                }
            });
        });
        Cloud { services, server: Some((stop, thread)) }
    }

    pub fn origin(&self) -> &str {
        &self.services.origin
    }

    pub fn sign_in(&self, user: &str, client_token: &str) {
        lock(&self.services.books).clients.insert(client_token.into(), Some(user.into()));
    }

    /// Ends every session. As with Clerk, the client tokens themselves stay known.
    pub fn end_sessions(&self) {
        lock(&self.services.books).clients.values_mut().for_each(|user| *user = None);
    }

    /// Makes Clerk refuse every client token.
    pub fn revoke_clients(&self) {
        lock(&self.services.books).clients.clear();
    }

    /// Links a machine at its present address, or relabels it.
    pub fn link(&self, user: &str, t3: &Sim, label: &str) {
        self.unlink(t3);
        let (environment_id, origin, machine) = (t3.environment_id(), t3.origin(), t3.shared.clone());
        lock(&self.services.books).links.push(Link {
            user: user.into(),
            label: label.into(),
            environment_id,
            origin,
            machine,
        });
    }

    pub fn unlink(&self, t3: &Sim) {
        lock(&self.services.books).links.retain(|link| link.environment_id != t3.environment_id());
    }

    /// Lists a machine at an address that is not its own.
    pub fn misdirect(&self, t3: &Sim, origin: &str) {
        let mut books = lock(&self.services.books);
        books
            .links
            .iter_mut()
            .filter(|link| link.environment_id == t3.environment_id())
            .for_each(|link| link.origin = origin.into());
    }

    /// `METHOD /path` of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.services.books).requests)
    }

    pub fn faults<T>(&self, change: impl FnOnce(&mut CloudFaults) -> T) -> T {
        change(&mut lock(&self.services.books).faults)
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
