//! `summarize`.

use serde::Deserialize;
use t3threads_api::{
    Error, Result,
    command::Handle,
    commands::{Gist, Summarize, Summary},
};

use crate::{
    commands::{Call, deleted},
    lookup::Found,
    models::{
        cache::{self, Question},
        card::{self, Subject},
        tasks,
        text::Writer,
    },
};

/// A thread that is read alone can have more room than one in a batch.
const ROOM: usize = 4 * card::ROOM;

impl Handle<Summarize> for Call {
    async fn handle(&self, input: Summarize) -> Result<Summary> {
        let Found { mut reached, machine, id } =
            self.thread(&self.fleet().await?, &input.thread, input.env.as_deref()).await?;
        let staleness = self.freshen(&mut reached, &machine, &id).await?;
        let subject = Subject::one(&self.engine, &reached.name, &machine, &id).await?;
        let subject = subject.ok_or_else(|| deleted(&reached.name, &id))?;
        let project = Some((&*machine.id, &*subject.row.project_id));
        let writer = Writer::choose(&self.engine, &self.caller, input.model_env.as_deref(), project).await?;
        let card =
            card::cards(&self.engine, std::slice::from_ref(&subject), input.turns.0, ROOM).await?.remove(0);
        let question = Question::new((&writer.identity, tasks::SUMMARIZE, &card), vec![subject.key]);
        let engine = self.engine.clone();
        let job = async move {
            let mut usage = None;
            let ask = async {
                let (gist, used) = tasks::summarize(&writer, &card).await?;
                usage = used;
                Ok(gist)
            };
            let answer = cache::answer(&engine, question, ask).await?;
            Ok(Summary {
                reference: subject.reference(),
                gist: Gist::deserialize(answer.value).map_err(Error::internal)?,
                coverage: card.coverage,
                cached: answer.cached,
                model: writer.identity,
                usage,
                staleness,
            })
        };
        let (mut summaries, failure) =
            self.in_parallel("Asking the model", vec![(1, job)], input.timeout_seconds).await;
        summaries.pop().ok_or_else(|| failure.unwrap_or_else(|| Error::internal("the summary is missing")))
    }
}
