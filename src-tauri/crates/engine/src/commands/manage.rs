//! `manage`, and the sending of one order that `approve` and `respond` share.

use std::{sync::Arc, time::Duration};

use t3threads_api::{
    Code, Error, Result, Time,
    command::Handle,
    commands::{Dispatched, Manage, ManageAction},
    config::Power,
    model::Mode,
    text,
};
use t3threads_t3::{Action, Order, Thread};
use tokio::time::Instant;

use super::{Call, deleted, send, start::ModelChoice};
use crate::{
    fleet::Fleet,
    link::CONNECT_DEADLINE,
    lookup::Found,
    work::{self, address::Address, courier},
};

impl Handle<Manage> for Call {
    async fn handle(&self, input: Manage) -> Result<Dispatched> {
        use ManageAction as A;
        let choice =
            ModelChoice::new(input.provider, input.model, input.model_options, input.model_options_json)?;
        let given = [
            ("title", input.title.is_some(), A::Rename),
            ("until", input.until.is_some(), A::Snooze),
            ("model", !choice.is_empty(), A::Model),
            ("mode", input.mode.is_some(), A::Mode),
            ("permission", input.permission.is_some(), A::Permission),
        ];
        if let Some((name, _, action)) =
            given.into_iter().find(|(_, given, action)| *given != (*action == input.action))
        {
            return Err(Error::invalid(format!(
                "The action `{action}` and the argument `{name}` go together."
            )));
        }
        let fleet = self.fleet().await?;
        if let Some(power) = input.action.power() {
            self.authorise(&fleet, power).await?;
        }
        let found = self.live_thread(&fleet, &input.thread, input.env.as_deref()).await?;
        if input.action == A::Interrupt {
            return self.interrupt(&found, input.dry_run).await;
        }
        let row = found.row()?;
        if row.archived_at.is_some() && !matches!(input.action, A::Unarchive | A::Archive | A::Delete) {
            return Err(Error::new(
                Code::ThreadInactive,
                format!("{} is archived. Unarchive it first.", found.address().reference()),
            ));
        }
        // Leaving plan mode is how a plan gets approved.
        if input.mode == Some(Mode::Default) && row.has_actionable_proposed_plan {
            self.authorise(&fleet, Power::Approve).await?;
        }
        let unchecked = || Error::internal("an action lacks its argument");
        let action = match input.action {
            A::Interrupt => return Err(unchecked()),
            A::Settle => Action::Settle,
            A::Unsettle => Action::Unsettle,
            A::Unsnooze => Action::Unsnooze,
            A::Pin => Action::Pin,
            A::Unpin => Action::Unpin,
            A::Archive => Action::Archive,
            A::Unarchive => Action::Unarchive,
            A::Rename => Action::Rename(input.title.ok_or_else(unchecked)?.to_string()),
            A::Mode => Action::SetMode(input.mode.ok_or_else(unchecked)?),
            A::Permission => Action::SetPermission(input.permission.ok_or_else(unchecked)?),
            A::Model => Action::SetModel(choice.apply(|| {
                row.model_selection.clone().ok_or_else(|| {
                    Error::new(Code::ModelRequired, "The thread has no model. Give `provider` and `model`.")
                })
            })?),
            A::Snooze => {
                let (now, until) = (found.reached.live()?.server.now(), input.until.ok_or_else(unchecked)?);
                Action::Snooze(now.then(&until).filter(|time| *time > now).ok_or_else(|| {
                    Error::invalid(format!("`until` must be a length such as 2h or \"3 days\", or a future time with its offset, not {:?}.", &*until))
                })?)
            }
            A::Delete if input.yes || input.dry_run => Action::Delete,
            A::Delete => {
                let message = format!(
                    "Deleting \"{}\" cannot be undone. Add --yes to do it.",
                    text::one_line(&row.title, 80)
                );
                return Err(Error::new(Code::ConfirmationRequired, message)
                    .with("ref", found.address().reference())
                    .with("title", &row.title));
            }
        };
        self.order(&found, &found.id, action, "", input.dry_run).await
    }
}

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
        self.machine.confirm().await?;
        self.machine.until(|mirror| mirror.knows(&self.id)).await
    }
}

impl Call {
    pub(super) async fn live_thread(&self, fleet: &Fleet, typed: &str, env: Option<&str>) -> Result<Found> {
        let found = self.thread(fleet, typed, env).await?;
        found.reached.live()?;
        found.confirm().await?;
        Ok(found)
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
        let preview = send::dry_run(context.clone(), &first, &address, &order)?;
        if dry_run {
            return Ok(preview);
        }
        let (mut deadline, mut asked) = (Instant::now() + CONNECT_DEADLINE, false);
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
                    false => Error::new(
                        Code::RpcConnectFailed,
                        "T3 stopped answering, and nothing was sent. Try again.",
                    ),
                };
                return Err(send::with_ids(error, &address, &order.command_id));
            };
            let outcome = connection.dispatch(&order).await;
            machine.wrote();
            match outcome {
                Ok(sequence) => break sequence,
                Err(error) if courier::is_refusal(&error, &connection, asked) => {
                    return Err(send::with_ids(error, &address, &order.command_id));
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
