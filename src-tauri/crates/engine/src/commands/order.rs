//! Sending one order about a thread, which `manage`, `approve` and `respond` share.

use std::{sync::Arc, time::Duration};

use backon::BackoffBuilder;
use t3threads_api::{Code, Error, Result, Time, commands::Dispatched};
use t3threads_t3::{Action, Order, Thread};
use tokio::time::Instant;

use super::{Call, deleted, post};
use crate::{
    fleet::Fleet,
    link::CONNECT_DEADLINE,
    lookup::Found,
    work::{self, address::Address, courier},
};

impl Found {
    pub fn address(&self) -> Address {
        Address::on(&self.reached.name, &self.reached.link, &self.id)
    }

    pub fn row(&self) -> Result<Arc<Thread>> {
        let row = self.machine.mirror().threads.get(&self.id).map(|entry| entry.row.clone());
        row.ok_or_else(|| deleted(&self.reached.name, &self.id))
    }

    /// Brings the thread's row up to date with T3.
    pub async fn confirm(&self) -> Result<()> {
        self.machine.confirm_thread(&self.id).await
    }

    /// Takes the thread's gate, and then catches up with whatever was sent through it meanwhile.
    pub async fn hold(&self) -> Result<impl Sized> {
        let gate = self.machine.gate(&self.id).await;
        self.confirm().await?;
        Ok(gate)
    }
}

impl Call {
    pub(super) async fn live_thread(&self, fleet: &Fleet, typed: &str, env: Option<&str>) -> Result<Found> {
        let found = self.thread(fleet, typed, env).await?;
        found.reached.live()?;
        found.confirm().await?;
        let reference = found.address().reference();
        let loss = found.machine.mirror().threads.get(&found.id).and_then(|entry| entry.loss(&reference));
        loss.map_or(Ok(found), Err)
    }

    /// Sends one order about `thread`, which is the found one or its subagent, until T3 answers.
    /// `step` tells a command's orders apart; their ids are the same if the request comes again.
    pub(super) async fn order(
        &self,
        found: &Found,
        thread: &str,
        action: Action,
        step: &str,
        dry_run: bool,
    ) -> Result<Dispatched> {
        let command_id = work::digest(&format!("{} {step}", self.id));
        let order = Order { command_id, thread_id: thread.into(), created_at: Time::now(), action };
        let (machine, context) = (&found.machine, found.reached.context(&found.machine));
        let address = Address { thread: thread.into(), ..found.address() };
        let first = found.reached.live()?;
        let preview = post::dry_run(context.clone(), &first, &address, &order)?;
        if dry_run {
            return Ok(preview);
        }
        let (mut deadline, mut asked) = (Instant::now() + CONNECT_DEADLINE, false);
        let mut pauses = courier::RETRY.build().take(courier::TRIES);
        let sequence = loop {
            let connection = self
                .engine
                .changes
                .until(deadline, || machine.live())
                .await
                .filter(|_| Instant::now() < deadline);
            let Some(connection) = connection else {
                let error = match asked {
                    true => Error::new(
                        Code::DispatchUnknown,
                        "The machine went away before its receipt came. Look at the thread before you try again.",
                    ),
                    false => courier::not_sent(),
                };
                return Err(post::with_ids(error, &address, &order.command_id));
            };
            let outcome = connection.dispatch(&order).await;
            machine.wrote();
            // A locked database has refused the order without using up its id.
            if outcome.as_ref().is_err_and(t3threads_t3::is_lockout)
                && let Some(pause) = pauses.next()
            {
                tokio::time::sleep(pause).await;
                deadline = Instant::now() + CONNECT_DEADLINE;
                continue;
            }
            match outcome {
                Ok(sequence) => break sequence,
                Err(error) if courier::is_refusal(&error, &connection, asked) => {
                    return Err(post::with_ids(error, &address, &order.command_id));
                }
                Err(_) if asked => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(_) => (deadline, asked) = (Instant::now() + CONNECT_DEADLINE, true),
            }
        };
        Ok(Dispatched {
            context: Some(context),
            reference: address.reference(),
            thread_id: Some(order.thread_id),
            command_id: Some(order.command_id),
            status: Some("accepted".into()),
            sequence: Some(sequence),
            ..Dispatched::default()
        })
    }
}
