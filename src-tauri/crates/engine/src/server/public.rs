//! The socket's routes for other programs: the gateway, with this engine behind it.

use std::{process::Stdio, sync::Arc, time::Duration};

use axum::{extract::Request, http::HeaderValue, middleware::Next, response::Response};
use percent_encoding::percent_decode;
use serde_json::{Map, Value, value::RawValue};
use t3threads_api::{
    Code, Error, Result,
    caller::{Caller, Kind, Signs},
    paths::{self, StateDir},
    prompt,
    wire::{self, Line, Progress, Surroundings},
};
use t3threads_gateway::{self as gateway, Backend};
use tokio::{process::Command, time::Instant};

use super::Running;
use crate::Engine;

/// The app asks the login shell before it knows its surroundings.
const ADOPTION_DEADLINE: Duration = Duration::from_secs(10);

struct Local {
    engine: Arc<Engine>,
    caller: Caller,
}

/// Our own routes let a caller name any program, so a program that passes on other people's requests
/// must not reach them.
pub async fn keep_out(request: Request, next: Next) -> Response {
    if request.headers().contains_key(wire::SURROUNDINGS) {
        return gateway::refuse(Error::new(
            Code::CommandNotFound,
            "That route is not public. /openapi.json lists those that are.",
        ));
    }
    next.run(request).await
}

pub async fn answer(engine: Arc<Engine>, pid: Option<u32>, request: Request) -> Response {
    let caller = match request.headers().get(wire::SURROUNDINGS) {
        Some(header) => described(header),
        None => {
            let adopted =
                engine.changes.until(Instant::now() + ADOPTION_DEADLINE, || engine.own_caller()).await;
            // Whoever started the engine is not the one who is calling now.
            let adopted = adopted.map(|host| Caller { thread_id: None, signs: Signs::default(), ..host });
            adopted.ok_or_else(|| {
                Error::new(Code::EngineUnavailable, "The engine is still starting. Try again.")
            })
        }
    };
    match caller {
        Ok(mut caller) => {
            (caller.kind, caller.signs.pid) = (Kind::Mcp, pid);
            gateway::answer(Arc::new(Local { engine, caller }), request).await
        }
        Err(error) => gateway::refuse(error),
    }
}

fn described(header: &HeaderValue) -> Result<Caller> {
    let json: Vec<_> = percent_decode(header.as_bytes()).collect();
    let Surroundings { cwd, variables } = serde_json::from_slice(&json).map_err(|_| {
        Error::invalid(format!(
            "The header {} must be percent-encoded JSON with `cwd` and `variables`.",
            wire::SURROUNDINGS
        ))
    })?;
    let home = paths::user_home()?;
    let variable = |name: &str| {
        let value = variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())?;
        // These would otherwise be taken from the engine's working directory.
        if name.ends_with("_HOME") || matches!(name, "T3CODE_CLI_PATH" | "CLAUDE_CONFIG_DIR") {
            return Some(paths::absolute(value, &home, Some(&cwd)).ok()?.display().to_string());
        }
        Some(value.into())
    };
    let caller = Caller::from_variables(None, None, variable)?;
    Ok(Caller { cwd: Some(cwd), ..caller })
}

impl Backend for Local {
    fn caller(&self) -> Result<Caller> {
        Ok(self.caller.clone())
    }

    async fn call(
        &self,
        name: &str,
        mut arguments: Map<String, Value>,
        mut on_progress: impl FnMut(Progress) + Send,
    ) -> Result<Box<RawValue>> {
        prompt::load(&mut arguments, &self.caller, &self.engine.state)?;
        let request = wire::Call { caller: self.caller.clone(), arguments, ..wire::Call::default() };
        let mut running = Running::start(self.engine.clone(), name.into(), request);
        while let Some(lines) = self.engine.stop.run_until_cancelled(running.next()).await {
            for line in lines {
                match line {
                    Line::Done(result) => return Ok(result),
                    Line::Failed(error) => return Err(error),
                    Line::Progress(progress) => on_progress(progress),
                    Line::Item(_) => {}
                }
            }
        }
        let message = "The engine stopped, and may have acted first. Try again; `requestId` makes that safe for start and send.";
        Err(Error::new(Code::EngineUnavailable, message))
    }

    /// Only the helper knows the service managers.
    async fn service(&self) -> Result<Box<RawValue>> {
        let helper = self.engine.status.path.with_file_name("t3threads");
        let mut command = Command::new(&helper);
        command.args(["service", "status", "--json"]).env(StateDir::VARIABLE, self.engine.state.path());
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(|error| {
            Error::new(
                Code::ServiceFailed,
                format!("Cannot run {}: {error}. Install t3threads again.", helper.display()),
            )
        })?;
        match output.status.success() {
            true => serde_json::from_slice(&output.stdout).map_err(Error::internal),
            false => Err(serde_json::from_slice(&output.stdout).unwrap_or_else(Error::internal)),
        }
    }
}
