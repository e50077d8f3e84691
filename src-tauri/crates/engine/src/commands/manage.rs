//! `manage`.

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Dispatched, Manage, ManageAction},
    config::Power,
    model::Mode,
    text,
};
use t3threads_t3::Action;

use super::{
    Call, confirmation,
    model_choice::{self, ModelChoice},
    tuning::Tuning,
};
use crate::work::courier;

impl Handle<Manage> for Call {
    async fn handle(&self, input: Manage) -> Result<Dispatched> {
        use ManageAction as A;
        let Manage { effort, fast_mode, thinking, option: options, .. } = input;
        let tuning = Tuning { effort, fast_mode, thinking, options };
        let choice = ModelChoice::new(
            input.provider,
            input.model,
            input.model_options,
            input.model_options_json,
            tuning,
        )?;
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
            let _gate = found.hold().await?;
            return self.interrupt(&found, input.dry_run).await;
        }
        let row = found.row()?;
        if row.archived_at.is_some() && !matches!(input.action, A::Unarchive | A::Archive | A::Delete) {
            return Err(courier::archived(&found.address()));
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
            A::Archive => return self.archive(&found, input.dry_run).await,
            A::Unarchive => Action::Unarchive,
            A::Rename => Action::Rename(input.title.ok_or_else(unchecked)?.to_string()),
            A::Mode => Action::SetMode(input.mode.ok_or_else(unchecked)?),
            A::Permission => Action::SetPermission(input.permission.ok_or_else(unchecked)?),
            A::Model => {
                let connection = found.reached.live()?;
                let providers = choice.providers(&connection).await?;
                let none = || {
                    Error::new(Code::ModelRequired, "The thread has no model. Give `provider` and `model`.")
                };
                let model = choice.apply(&providers, || row.model_selection.clone().ok_or_else(none))?;
                model_choice::check_switch(&connection.server, &providers, &row, &model)?;
                Action::SetModel(model)
            }
            A::Snooze => {
                let (now, until) = (found.reached.live()?.server.now(), input.until.ok_or_else(unchecked)?);
                Action::Snooze(now.then(&until).filter(|time| *time > now).ok_or_else(|| {
                    Error::invalid(format!("`until` must be a length such as 2h or \"3 days\", or a future time with its offset, not {:?}.", &*until))
                })?)
            }
            A::Delete if input.yes || input.dry_run => Action::Delete,
            A::Delete => {
                let (what, thread) =
                    (format!("\"{}\"", text::one_line(&row.title, 80)), found.address().reference());
                return Err(confirmation(&what, serde_json::json!({"thread": thread}))
                    .with("ref", thread)
                    .with("title", &row.title));
            }
        };
        self.order(&found, &found.id, action, "", input.dry_run).await
    }
}
