//! Asking the person at the terminal before something is done in their name.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
};

use serde_json::{Map, Value};
use t3threads_api::{
    Code, Error, Result,
    caller::Kind,
    command::Command,
    commands::{Approve, Respond, Show, Standing},
    input,
    model::Decision,
};

use crate::{output, remote::Remote};

/// Uses the terminal itself where there is one, since the standard streams may be redirected.
pub fn agrees(question: &str) -> bool {
    let (prompt, mut answer) = (format!("{question} [y/N] "), String::new());
    let read = match File::options().read(true).write(true).open("/dev/tty") {
        Ok(mut terminal) => terminal
            .write_all(prompt.as_bytes())
            .and_then(|()| BufReader::new(terminal).read_line(&mut answer)),
        Err(_) => io::stderr().write_all(prompt.as_bytes()).and_then(|()| io::stdin().read_line(&mut answer)),
    };
    read.is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}

/// A request or a plan as the person is shown it.
struct Open {
    id: String,
    shown: String,
}

/// For a person's `approve` or `respond` that names no request: shows the one that is open, asks, and
/// adds its id. What they last saw elsewhere may have been answered since, and another be open.
pub async fn name_request(remote: &Remote, command: &str, arguments: &mut Map<String, Value>) -> Result<()> {
    let question = match command {
        Approve::NAME => match input::parse(arguments.clone())? {
            Approve { request: None, dry_run: false, decision, .. } => decision_question(decision).into(),
            _ => return Ok(()),
        },
        Respond::NAME => match input::parse(arguments.clone())? {
            Respond { request: None, dry_run: false, answer, .. } => {
                let answers: Vec<_> = answer.iter().map(|answer| &**answer).collect();
                format!("{}\nSend it?", output::section("Your answer", &answers.join("\n")))
            }
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if remote.caller()?.kind != Kind::Person {
        return Ok(());
    }
    let standing = show(remote, arguments).await?;
    let open = answerable(&standing, command);
    arguments.insert("thread".into(), standing.thread.reference.clone().into());
    if let [only] = &open[..] {
        arguments.insert("request".into(), only.id.clone().into());
    }
    // The engine says what is wrong, if anything is, before the person is asked.
    let mut trial = arguments.clone();
    trial.insert("dryRun".into(), true.into());
    remote.call(command, trial, |_| (), |_| ()).await?;
    let [only] = &open[..] else { return Err(changed()) };
    if !agrees(&format!("{}\n{}\n\n{question}", output::heading(&standing.thread), only.shown)) {
        return Err(Error::new(Code::Cancelled, "Nothing was answered."));
    }
    Ok(())
}

fn decision_question(decision: Decision) -> &'static str {
    match decision {
        Decision::Accept => "Approve it?",
        Decision::AcceptForSession => "Approve it, and the like for the rest of this session?",
        Decision::AcceptAlways => "Approve it, and the like from now on?",
        Decision::Decline => "Decline it?",
        Decision::Cancel => "Decline it, and stop the turn?",
    }
}

fn changed() -> Error {
    let message =
        "What the thread asks has changed meanwhile, so nothing was answered. Run the command again.";
    Error::new(Code::RequestNotFound, message)
}

async fn show(remote: &Remote, arguments: &Map<String, Value>) -> Result<Standing> {
    let mut thread = arguments.clone();
    thread.retain(|key, _| key == "thread" || key == "env");
    let result = remote.call(Show::NAME, thread, |_| (), |_| ()).await?;
    serde_json::from_str(result.get()).map_err(Error::internal)
}

fn answerable(standing: &Standing, command: &str) -> Vec<Open> {
    let requests = standing.request.iter().chain(&standing.other_requests);
    let mut open: Vec<_> = requests
        .filter(|request| request.is_questions() == (command == Respond::NAME))
        .map(|request| {
            let (title, body) = output::request(request);
            Open { id: request.id.clone(), shown: output::section(&title, &body) }
        })
        .collect();
    if open.is_empty() && command == Approve::NAME {
        let plan = standing.plan.iter();
        open.extend(
            plan.map(|plan| Open { id: plan.id.clone(), shown: output::section("Plan", &plan.text) }),
        );
    }
    open
}
