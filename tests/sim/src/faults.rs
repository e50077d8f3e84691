//! The ways a simulator can be told to misbehave.

use std::collections::HashSet;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Reading a project's files needs a scope of its own, as in later releases.
    pub guards_files: bool,
    /// Connections stay open, but nothing passes until this is cleared.
    pub silent: bool,
    /// Added to each HTTP request and each RPC.
    pub latency: Duration,
    /// Shifts new timestamps and the `Date` header.
    pub clock_skew_seconds: i64,
    /// The version in the descriptor. A protocol 2 server also demands it of its clients.
    pub announced_protocol: Option<u64>,
    /// A pairing code is exchanged only with a DPoP proof.
    pub demands_proof: bool,
    /// No proof is accepted for a code, as behind a proxy that rewrites the host.
    pub refuses_proofs: bool,
    /// Reading these threads gives 500.
    pub failing_threads: HashSet<String>,
    /// These threads are alive, but left out of shell snapshots.
    pub omitted_threads: HashSet<String>,
    /// Adds unknown fields, stream kinds and item types, and one malformed row to each snapshot.
    pub junk: bool,
    /// Every change comes as an event of a kind that no client knows.
    pub renames_events: bool,
    /// So many commands are applied, and then the socket closes before the receipt.
    pub receipts_to_drop: usize,
    /// So many commands close the socket without being applied.
    pub commands_to_drop: usize,
    /// So many commands are refused because the database is locked, and leave no receipt.
    pub commands_to_lock_out: usize,
    /// So many messages are refused, while other commands are carried out.
    pub messages_to_refuse: usize,
    /// How long a thread that was just messaged still looks idle: everywhere on protocol 1, and on
    /// shell streams only on protocol 2.
    pub start_delay: Duration,
    /// Git does not finish making a worktree for these projects, as with a hook that is slow.
    pub held_checkouts: HashSet<String>,
    /// The worktree is made, but these projects' blocking set-up script does not end.
    pub held_set_ups: HashSet<String>,
    pub service_time: Option<ServiceTime>,
    /// Turns make no progress except through [`Sim::step`](crate::Sim::step).
    pub paused: bool,
}

/// Delays that are served one at a time, to stand in for a real server's cost in benchmarks.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServiceTime {
    pub shell_per_thread: Duration,
    pub thread_read: Duration,
}
