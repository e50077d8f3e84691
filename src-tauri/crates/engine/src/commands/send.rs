//! `send`.

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Dispatched, Send},
    prompt,
};

use super::{
    Call,
    post::{dry_run, prompt_of},
};
use crate::{
    lookup::Found,
    work::{
        courier,
        parcel::{Delivery, Parcel},
    },
};

impl Handle<Send> for Call {
    async fn handle(&self, input: Send) -> Result<Dispatched> {
        let prompt = prompt_of(input.prompt, input.prompt_file.as_ref())?;
        let delivery = match (input.steer, input.enqueue) {
            (Some(true), true) => {
                return Err(Error::invalid(
                    "`steer` sends at once and `enqueue` waits for idle. Choose one.",
                ));
            }
            (_, true) => Delivery::Queued,
            (Some(false), false) => Delivery::IfIdle,
            (_, false) => Delivery::Steer,
        };
        let wait = self.waiting(input.wait, input.timeout_seconds, input.dry_run)?;
        let fleet = self.fleet().await?;
        let (to, _) = self.address(&fleet, &input.thread, input.env.as_deref()).await?;
        let from = self.sender(&fleet, input.caller.as_ref(), input.external_caller.as_ref()).await?;
        let to_itself = from.address().is_some_and(|sender| sender.same_thread(&to));
        if to_itself && wait.is_some() {
            return Err(Error::invalid("A thread cannot wait for its own turn to end. Leave out `wait`."));
        }
        let parcel = Parcel::new(to, from, &self.caller, delivery, prompt);
        prompt::check_length(&parcel.compose())?;

        let request = self.request_key(&parcel.from, input.request_id.as_ref());
        let earlier = if input.dry_run { None } else { self.earlier_try(&request).await? };
        if earlier.is_none() && (input.dry_run || !input.enqueue) {
            let Found { reached, machine, .. } =
                self.thread(&fleet, &input.thread, input.env.as_deref()).await?;
            let connection = reached.live()?;
            if input.dry_run {
                machine.confirm().await?;
                let mirror = machine.mirror();
                let row = match courier::admission(&mirror, &connection, &parcel) {
                    Err(error) if input.enqueue && error.code == Code::ThreadBusy => {
                        mirror.threads.get(&parcel.to.thread).map(|entry| entry.row.clone())
                    }
                    row => Some(row?),
                };
                drop(mirror);
                let preview = dry_run(
                    reached.context(&machine),
                    &connection,
                    &parcel.to,
                    &parcel.order(row.as_deref(), delivery.steers()),
                )?;
                return Ok(Dispatched { delivery: Some(delivery.name().into()), ..preview });
            }
        } else if earlier.is_none()
            && let Some(error) = self.inactivity(&parcel.to)
        {
            return Err(error);
        }
        self.post(parcel, request, wait).await
    }
}
