//! `find`.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use serde::Deserialize;
use t3threads_api::{
    Error, Result,
    command::Handle,
    commands::{Find, Findings, Lead, MachineCoverage},
};

use super::{Field, check_count, shortfall};
use crate::{
    commands::Call,
    models::{
        cache::{self, Answer, Question},
        card::{self, ROOM, Subject},
        tasks::{self, Rating},
        text::Writer,
    },
    overlap::rank::{self, Rank},
};

const BATCH: usize = 8;
/// Without a model, a thread matches if it has this share of the best one's score.
const LEAST_SHARE: f64 = 0.25;

impl Handle<Find> for Call {
    async fn handle(&self, input: Find) -> Result<Findings> {
        self.find(input, None).await
    }
}

fn lead(subject: &Subject, reason: String) -> Lead {
    Lead { reference: subject.reference(), title: subject.row.title.clone(), reason }
}

fn or_no_model(mut error: Error) -> Error {
    error.message += " With --no-model, `find` needs no model.";
    error
}

impl Call {
    /// `except` is the key of a thread to leave out.
    pub(crate) async fn find(&self, input: Find, except: Option<i64>) -> Result<Findings> {
        let writer = match input.no_model {
            true => None,
            false => {
                let chosen = Writer::choose(&self.engine, &self.caller, input.model_env.as_deref(), None);
                Some(chosen.await.map_err(or_no_model)?)
            }
        };
        let Field { machines, errors } =
            self.subjects(input.env.as_deref(), input.project.as_ref(), input.include_settled).await?;
        let (mut coverage, mut subjects) = (Vec::new(), Vec::new());
        for (environment, mut own) in machines {
            own.retain(|subject| Some(subject.key) != except);
            let total_threads = own.len();
            coverage.push(MachineCoverage {
                environment,
                total_threads,
                scanned_threads: total_threads,
                turns: input.turns.0,
            });
            subjects.extend(own);
        }
        let query = input.query.to_string();
        let rank = move |db: &rusqlite::Connection| {
            Ok(rank::rank(db, &query, &subjects)?.into_iter().zip(subjects).collect())
        };
        let mut ranked: Vec<(Rank, Subject)> = self.engine.store.scan(rank).await?;
        ranked.sort_by(|a, b| {
            b.0.score.total_cmp(&a.0.score).then(b.1.row.updated_at.cmp(&a.1.row.updated_at))
        });
        if writer.is_none() {
            let least = ranked.first().map_or(0.0, |(best, _)| best.score * LEAST_SHARE);
            ranked.retain(|(rank, _)| rank.score > least);
        }
        let (candidates, mut taken) = (ranked.len(), HashMap::<String, u64>::new());
        ranked.retain(|(_, subject)| {
            let taken = taken.entry(subject.machine.clone()).or_default();
            *taken += 1;
            *taken <= input.max_threads.0
        });
        let mut found =
            Findings { complete: ranked.len() == candidates, errors, coverage, ..Findings::default() };
        match writer {
            Some(writer) => {
                check_count(ranked.len())?;
                let subjects: Vec<_> = ranked.into_iter().map(|(_, subject)| subject).collect();
                self.rate(Arc::new(writer), &input, &subjects, &mut found).await.map_err(or_no_model)?;
            }
            None => {
                found.matches = ranked.iter().map(|(rank, subject)| lead(subject, rank.reason())).collect()
            }
        }
        found.scanned_threads = found.coverage.iter().map(|machine| machine.scanned_threads).sum();
        found.complete &= found.errors.is_empty();
        Ok(found)
    }

    /// Has the model rate the subjects, which come likeliest first.
    async fn rate(
        &self,
        writer: Arc<Writer>,
        input: &Find,
        subjects: &[Subject],
        found: &mut Findings,
    ) -> Result<()> {
        let (engine, query) = (&*self.engine, &*input.query);
        let cards = Arc::new(card::cards(engine, subjects, input.turns.0, ROOM).await?);
        let mut questions = Vec::new();
        for (subject, card) in subjects.iter().zip(cards.iter()) {
            questions.push(Question::new((&writer.identity, tasks::RELATE, query, card), vec![subject.key]));
        }
        let (mut answers, mut open) = (Vec::new(), Vec::new());
        for (index, known) in cache::known(engine, &questions).await?.into_iter().enumerate() {
            match known {
                Some(value) => answers.push((index, Answer { value, cached: true })),
                None => open.push(index),
            }
        }
        let mut jobs = Vec::new();
        for batch in open.chunks(BATCH) {
            let questions: Vec<_> = batch.iter().map(|&index| questions[index].clone()).collect();
            let (engine, writer, cards) = (self.engine.clone(), writer.clone(), cards.clone());
            let (batch, query) = (batch.to_vec(), query.to_owned());
            jobs.push((batch.len(), async move {
                let ask = |open: Vec<usize>| {
                    tasks::relate(&writer, &query, open.iter().map(|&at| &cards[batch[at]]).collect())
                };
                let rated = cache::answer_all(&engine, &questions, ask).await?;
                Ok((batch, rated))
            }));
        }
        let (batches, failure) =
            self.in_parallel("Asking the model about threads", jobs, input.timeout_seconds).await;
        for (batch, rated) in batches {
            found.model_calls += usize::from(rated.iter().any(|answer| !answer.cached));
            answers.extend(batch.into_iter().zip(rated));
        }
        found.errors.extend(shortfall(failure, answers.len(), subjects.len(), &writer.machine)?);
        found.cached_threads = answers.iter().filter(|(_, answer)| answer.cached).count();
        for machine in &mut found.coverage {
            machine.scanned_threads =
                answers.iter().filter(|(index, _)| subjects[*index].machine == machine.environment).count();
        }
        let rating =
            |(index, answer): (usize, Answer)| (index, Rating::deserialize(answer.value).unwrap_or_default());
        let mut ratings: Vec<_> =
            answers.into_iter().map(rating).filter(|(_, rating)| rating.closeness > 0).collect();
        ratings.sort_by_key(|(index, rating)| (Reverse(rating.closeness), *index));
        found.matches =
            ratings.into_iter().map(|(index, rating)| lead(&subjects[index], rating.reason)).collect();
        found.model = Some(writer.identity.clone());
        Ok(())
    }
}
