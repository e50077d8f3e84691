//! `approve` and `respond`.

use std::{
    collections::hash_map::Entry,
    time::{Duration, Instant},
};

use scopeguard::ScopeGuard;
use serde_json::{Map, Value};
use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Approve, Dispatched, Respond},
    config::Power,
    input::Text,
    model::{Decision, Plan, Question, Request},
    prompt, text,
};
use t3threads_t3::{Action, Notes};
use tokio::time::timeout;

use super::{Call, post};
use crate::{
    fleet::Fleet,
    lookup::{self, Found},
    status,
    store::messages,
    work::{
        courier::{self, gone},
        parcel::{Delivery, Parcel},
        sender::Sender,
    },
};

/// How long T3 may take to pass an answer on, before the receipt alone is given.
const PASS_ON_PATIENCE: Duration = Duration::from_secs(5);
/// A request that is still open this long after its answer has not got it, and may be answered again.
const ANSWER_KEPT: Duration = Duration::from_secs(2 * 60);

impl Handle<Approve> for Call {
    async fn handle(&self, input: Approve) -> Result<Dispatched> {
        self.refuse_repeat(input.dry_run)?;
        let fleet = self.fleet().await?;
        let found = self.live_thread(&fleet, &input.thread, input.env.as_deref()).await?;
        let requests = self.open_requests(&found.reached, &found.machine, &found.id).await?;
        let has_plan = status::awaits_plan_approval(&*found.row()?);
        let is_blocked = requests.iter().any(|request| !request.non_blocking);
        let plan = self.notes(&found, &found.id).await?.plan.filter(|_| has_plan && !is_blocked);
        if let Some(plan) =
            plan.filter(|plan| input.request.as_deref().is_none_or(|typed| names(typed, &plan.id)))
        {
            if input.decision != Decision::Accept {
                return Err(Error::invalid(
                    "A plan can only be accepted. To change it, `send` the thread a message; to leave it, `dismiss` it.",
                ));
            }
            let receipt = self.approve_plan(&fleet, &found, &plan, input.dry_run).await?;
            return Ok(Dispatched { plan: Some(plan), ..receipt });
        }
        let request = self.choose(&found, requests, input.request.as_ref(), false).await?;
        let offered = request.offered_decisions();
        if !offered.contains(&input.decision) {
            let offered: Vec<_> = offered.iter().map(Decision::to_string).collect();
            return Err(Error::invalid(format!("This request offers only {}.", offered.join(", "))));
        }
        let action = Action::Decide { request: request.id.clone(), decision: input.decision };
        let receipt = self.answer(&found, &request, action, input.dry_run).await?;
        Ok(Dispatched { answered: Some(request), ..receipt })
    }
}

impl Handle<Respond> for Call {
    async fn handle(&self, input: Respond) -> Result<Dispatched> {
        self.refuse_repeat(input.dry_run)?;
        let fleet = self.fleet().await?;
        let found = self.live_thread(&fleet, &input.thread, input.env.as_deref()).await?;
        let requests = self.open_requests(&found.reached, &found.machine, &found.id).await?;
        let request = self.choose(&found, requests, input.request.as_ref(), true).await?;
        let is_user_only = found
            .machine
            .mirror()
            .threads
            .get(asker(&found, &request))
            .is_some_and(|it| it.row.request_is_user_only);
        if is_user_only {
            self.authorise(&fleet, Power::Approve).await?;
        }
        let answers = answers(&request.questions, input.answer.iter().map(|answer| &**answer))?;
        let action = Action::Answer { request: request.id.clone(), answers };
        let receipt = self.answer(&found, &request, action, input.dry_run).await?;
        Ok(Dispatched { answered: Some(request), ..receipt })
    }
}

/// Whether `typed` is an id, or a part of it. A whole id that has been answered meanwhile must not name a
/// later request whose id merely goes on from it, so only something shorter than any id counts as a part.
fn names(typed: &str, id: &str) -> bool {
    id == typed || (typed.len() < lookup::SHORTEST_ID && id.contains(typed))
}

/// The id of the thread that made a request: the found one or its subagent.
fn asker<'a>(found: &'a Found, request: &'a Request) -> &'a str {
    request.subagent.as_ref().and_then(|reference| reference.split_once(':')).map_or(&found.id, |(_, id)| id)
}

fn only_in_t3(about: Option<&str>) -> Error {
    let about = about.map(|about| format!(" {}", text::one_line(about, 200))).unwrap_or_default();
    Error::new(
        Code::UnsupportedServer,
        format!("Only T3 itself can take the answer. Open the thread there.{about}"),
    )
}

impl Call {
    /// By now the thread may be asking something else, which nobody has seen.
    fn refuse_repeat(&self, dry_run: bool) -> Result<()> {
        if self.repeat && !dry_run {
            let message = "The engine stopped while it was answering. See with `t3threads show` whether the request is still open.";
            return Err(Error::new(Code::DispatchUnknown, message));
        }
        Ok(())
    }

    async fn notes(&self, found: &Found, thread: &str) -> Result<Notes> {
        found.machine.copied(thread).await?;
        let key = found.machine.mirror().threads.get(thread).map_or(0, |entry| entry.key);
        self.engine.store.read(move |db| messages::notes(db, key)).await
    }

    async fn choose(
        &self,
        found: &Found,
        mut open: Vec<Request>,
        typed: Option<&Text>,
        questions: bool,
    ) -> Result<Request> {
        let any_open = !open.is_empty();
        let exact = typed.is_some_and(|typed| open.iter().any(|request| request.id == **typed));
        open.retain(|request| {
            typed.is_none_or(|typed| if exact { request.id == **typed } else { names(typed, &request.id) })
        });
        // An approval is not ambiguous beside a question that the agent has left behind.
        if !questions && open.iter().any(|request| !request.non_blocking) {
            open.retain(|request| !request.non_blocking);
        }
        match &open[..] {
            [only] if only.only_in_t3 => Err(only_in_t3(only.reason.as_deref())),
            [only] if only.is_questions() == questions => Ok(only.clone()),
            [_] if questions => Err(Error::invalid(
                "The thread wants an approval, not an answer. That is the user's to give, with `approve`.",
            )),
            [_] => Err(Error::invalid("The thread asks a question. Answer it with `respond`.")),
            [] => {
                let (row, notes) = (found.row()?, self.notes(found, &found.id).await?);
                let flagged = (row.has_pending_approvals || row.has_pending_user_input) && !any_open;
                let is_dead = |id: &String| typed.is_none_or(|typed| names(typed, id));
                Err(
                    match flagged
                        && notes
                            .requests
                            .iter()
                            .map(|request| &request.id)
                            .chain(&notes.dead_requests)
                            .any(is_dead)
                    {
                        true => gone(
                            "The request is dead: its turn has ended. Send the thread a message to go on.",
                        ),
                        _ if typed.is_some() => {
                            gone("That request has already been answered, or its turn has ended.")
                        }
                        _ if flagged && notes.requests.is_empty() => only_in_t3(None),
                        _ => gone(
                            "The thread has no open request: it has already been answered, or its turn has ended.",
                        ),
                    },
                )
            }
            several => {
                let about = |request: &Request| {
                    request
                        .detail
                        .clone()
                        .or(request.reason.clone())
                        .or(request.questions.first().map(|first| first.question.clone()))
                };
                let shown = several.iter().map(|request| {
                    format!("{} ({})", request.id, text::one_line(&about(request).unwrap_or_default(), 60))
                });
                let message = format!(
                    "{} requests are open: {}. Name one with --request.",
                    several.len(),
                    shown.collect::<Vec<_>>().join(", ")
                );
                Err(Error::new(Code::AmbiguousRequest, message))
            }
        }
    }

    /// Sends an answer, and waits until T3 has passed it on.
    pub(super) async fn answer(
        &self,
        found: &Found,
        request: &Request,
        action: Action,
        dry_run: bool,
    ) -> Result<Dispatched> {
        let thread = asker(found, request);
        if dry_run {
            return self.order(found, thread, action, &request.id, true).await;
        }
        let answered = &self.engine.work.answered;
        // Some servers accept a second answer, and fail on it later.
        {
            let mut answered = answered.lock();
            answered.retain(|_, at| at.elapsed() < ANSWER_KEPT);
            let Entry::Vacant(place) = answered.entry(request.id.clone()) else {
                return Err(gone("That request has already been answered."));
            };
            place.insert(Instant::now());
        }
        let release = || _ = answered.lock().remove(&request.id);
        // A failure, or a caller that leaves before the receipt, must leave the request open to another try.
        let unreceipted = scopeguard::guard((), |()| release());
        let receipt = self.order(found, thread, action, &request.id, false).await?;
        ScopeGuard::into_inner(unreceipted);
        let passed_on = async {
            loop {
                found.machine.confirm().await?;
                let changes = found.machine.mirror().threads.get(thread).map(|entry| entry.fetch.wanted);
                let notes = self.notes(found, thread).await?;
                if notes.requests.iter().all(|open| open.id != request.id) {
                    return Ok::<_, Error>(!notes.dead_requests.contains(&request.id));
                }
                found
                    .machine
                    .until(|mirror| mirror.threads.get(thread).map(|entry| entry.fetch.wanted) != changes)
                    .await?;
            }
        };
        let alive = timeout(PASS_ON_PATIENCE, passed_on).await.ok().and_then(Result::ok);
        if alive.is_some() {
            release();
        }
        match alive {
            Some(false) => Err(Error::new(
                Code::RequestNotFound,
                "The request is dead: the agent that asked is gone. Send the thread a message to go on.",
            )),
            _ => Ok(receipt),
        }
    }

    async fn approve_plan(
        &self,
        fleet: &Fleet,
        found: &Found,
        plan: &Plan,
        dry_run: bool,
    ) -> Result<Dispatched> {
        let sender = if self.is_t3_agent(fleet).await { self.identify(fleet).await?.0 } else { Sender::User };
        let whole = format!("Implement this plan:\n\n{}", plan.text);
        let fits = prompt::check_length(&sender.compose(&found.address(), &whole)).is_ok();
        let text = if fits { whole } else { "Implement the plan that you proposed.".into() };
        let parcel = Parcel::new(found.address(), sender, &self.caller, Delivery::IfIdle, text);
        let parcel = Parcel { plan: Some(plan.id.clone()), ..parcel };
        found.confirm().await?;
        let connection = found.reached.live()?;
        let row = courier::admission(&found.machine.mirror(), &connection, &parcel)?;
        if dry_run {
            let context = found.reached.context(&found.machine);
            return post::dry_run(context, &connection, &parcel.to, &parcel.order(Some(&row), false));
        }
        self.post(parcel, self.id.clone(), None).await
    }
}

/// Reads `ID=VALUE` pairs. An id can be a question's whole text, so it is matched, not split off.
fn answers<'a>(questions: &[Question], typed: impl Iterator<Item = &'a str>) -> Result<Map<String, Value>> {
    let ids = || questions.iter().map(|question| format!("{:?}", question.id)).collect::<Vec<_>>().join(", ");
    let mut chosen: Vec<Vec<String>> = vec![Vec::new(); questions.len()];
    for pair in typed {
        let mut splits =
            pair.rmatch_indices('=').map(|(at, _)| (text::fold(pair[..at].trim()), pair[at + 1..].trim()));
        let named = splits.find_map(|(id, value)| {
            Some((questions.iter().position(|question| text::fold(question.id.trim()) == id)?, value))
        });
        let (index, value) = named
            .or((questions.len() == 1 && !pair.contains('=')).then_some((0, pair)))
            .filter(|(_, value)| !value.is_empty())
            .ok_or_else(|| {
                Error::invalid(format!("{pair:?} is not ID=VALUE for one of the questions: {}.", ids()))
            })?;
        let options = || questions[index].options.iter();
        let option = options()
            .find(|option| option.label == value)
            .or_else(|| options().find(|option| text::fold(&option.label) == text::fold(value)));
        let is_value = options().any(|option| option.value.as_deref() == Some(value));
        if questions[index].options_only && option.is_none() && !is_value {
            let labels: Vec<_> = options().map(|option| format!("{:?}", option.label)).collect();
            let id = &questions[index].id;
            return Err(Error::invalid(format!("The question {id:?} takes only {}.", labels.join(", "))));
        }
        chosen[index]
            .push(option.map_or(value, |option| option.value.as_ref().unwrap_or(&option.label)).into());
    }
    let answer = |(question, values): (&Question, Vec<String>)| match &values[..] {
        [] => Err(Error::invalid(format!(
            "The question {:?} has no answer. Answer each of {}.",
            question.id,
            ids()
        ))),
        _ if question.multi_select => Ok((question.id.clone(), values.into())),
        [only] => Ok((question.id.clone(), only.clone().into())),
        _ => Err(Error::invalid(format!("The question {:?} takes one answer.", question.id))),
    };
    let asked = questions.iter().zip(chosen);
    asked.filter(|(question, values)| !(question.optional && values.is_empty())).map(answer).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use t3threads_api::model::Choice;

    use super::*;

    #[test]
    fn a_whole_id_does_not_name_a_later_request() {
        let [first, tenth] =
            [1, 10].map(|number| format!("runtime-request:provider:codex:native-request:{number}"));
        assert!(names(&first, &first) && names("request:10", &tenth) && !names(&first, &tenth));
    }

    #[test]
    fn answers_are_matched_to_questions_and_options() {
        let option = |label: &str, value: Option<&str>| Choice {
            label: label.into(),
            description: None,
            value: value.map(str::to_owned),
        };
        let question = |id: &str, options, multi_select| Question {
            id: id.into(),
            options,
            multi_select,
            ..Question::default()
        };
        let questions = [
            question("Is a=b?", vec![option("Yes", Some("y"))], false),
            question("targets", vec![option("iOS", None)], true),
        ];
        let read = |questions: &[Question], typed: &[&str]| {
            answers(questions, typed.iter().copied()).map(Value::Object).map_err(|error| error.message)
        };

        let expected = json!({"Is a=b?": "y", "targets": ["iOS", "x=1"]});
        assert_eq!(read(&questions, &["is a=b? = YES", "targets=ios", "Targets=x=1"]), Ok(expected));
        assert_eq!(read(&questions[1..], &["ios"]), Ok(json!({"targets": ["iOS"]})));
        let limited = [Question { optional: true, options_only: true, ..questions[0].clone() }];
        assert_eq!(read(&limited, &[]), Ok(json!({})));
        assert_eq!(read(&limited, &["yes"]), Ok(json!({"Is a=b?": "y"})));
        assert!(read(&limited, &["maybe"]).unwrap_err().contains(r#"takes only "Yes""#));
        for (typed, problem) in [
            (&["targets=iOS"][..], "has no answer"),
            (&["target=iOS"], "is not ID=VALUE"),
            (&["targets="], "is not ID=VALUE"),
            (&["targets=a", "Is a=b?=1", "Is a=b?=2"], "takes one answer"),
        ] {
            assert!(read(&questions, typed).unwrap_err().contains(problem), "{typed:?}");
        }
    }
}
