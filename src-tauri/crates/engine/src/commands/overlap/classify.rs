//! `classify`.

use std::sync::Arc;

use serde_json::json;
use t3threads_api::{
    Error, Result,
    command::Handle,
    commands::{Classes, Classified, Classify},
    request,
};

use super::{Field, check_count, shortfall};
use crate::{
    commands::Call,
    models::{
        cache::{self, Answer, Question},
        card::{self, ROOM},
        jev::Classifier,
        questions::Questions,
    },
};

impl Handle<Classify> for Call {
    async fn handle(&self, input: Classify) -> Result<Classes> {
        request::check(input.questions_json.as_deref().unwrap_or_default().as_bytes())?;
        let questions = Questions::new(match (input.questions, input.questions_json) {
            (Some(questions), None) => questions,
            (None, Some(json)) => serde_json::from_str(&json).map_err(|error| {
                Error::invalid(format!("`questionsJson` must be an object of questions by name: {error}."))
            })?,
            _ => return Err(Error::invalid("Give the questions as either `questions` or `questionsJson`.")),
        })?;
        questions.check_size(ROOM)?;
        let questions = Arc::new(questions);
        let classifier = Arc::new(Classifier::choose(&self.engine, &self.caller).await?);
        let Field { machines, mut errors } =
            self.subjects(input.env.as_deref(), input.project.as_ref(), input.include_settled).await?;
        let most = input.max_threads.get();
        let all_taken = machines.iter().all(|(_, subjects)| subjects.len() <= most);
        let mut subjects: Vec<_> =
            machines.into_iter().flat_map(|(_, own)| own.into_iter().take(most)).collect();
        check_count(subjects.len())?;
        subjects.sort_by_key(|subject| std::cmp::Reverse(subject.row.updated_at));
        let cards = card::cards(&self.engine, &subjects, input.turns.0, ROOM).await?;

        let mut jobs = Vec::new();
        for (index, (subject, card)) in subjects.iter().cloned().zip(cards).enumerate() {
            let (engine, classifier, questions) =
                (self.engine.clone(), classifier.clone(), questions.clone());
            jobs.push((1, async move {
                let mut state = json!(card);
                state["status"] = json!(subject.status);
                let question = Question::new((&classifier.identity, &*questions, &state), vec![subject.key]);
                let Answer { mut value, cached } =
                    cache::answer(&engine, question, classifier.ask(&state, &questions)).await?;
                let [model, answers, usage] = ["model", "answers", "usage"].map(|key| value[key].take());
                let (reference, title) = (subject.reference(), subject.row.title.clone());
                Ok((
                    index,
                    Classified { reference, title, coverage: card.coverage, model, answers, usage, cached },
                ))
            }));
        }
        let (mut results, failure) =
            self.in_parallel("Asking Jev about threads", jobs, input.timeout_seconds).await;
        errors.extend(shortfall(failure, results.len(), subjects.len(), "jev")?);
        results.sort_by_key(|(index, _)| *index);
        let results = results.into_iter().map(|(_, result)| result).collect();
        Ok(Classes { results, complete: all_taken && errors.is_empty(), errors })
    }
}
