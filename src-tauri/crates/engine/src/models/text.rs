//! T3's text model, run through its own CLI on this computer.

use std::sync::Arc;

use serde_json::{Value, json};
use t3threads_api::{
    Code, Error, Result,
    caller::Caller,
    config::{Config, LOCAL},
    paths,
};
use t3threads_t3::{
    login_shell,
    overlap::{Driver, TextModel},
};
use tokio::sync::OnceCell;

use super::{
    claude, codex, codex_home,
    program::{Program, scratch},
};
use crate::{Engine, fleet::Fleet, work};

/// The engine may have these from whoever started it. They are not the model's to have.
const WITHHELD: [&str; 3] = ["TYPESAFE_API_KEY", "T3CODE_THREAD_ID", "CLAUDECODE"];

pub struct Writer {
    engine: Arc<Engine>,
    caller: Caller,
    /// The machine whose setting this is.
    pub machine: String,
    model: TextModel,
    /// Differs whenever the same question could have another answer.
    pub identity: Value,
    /// Found out when it is first needed, as cached answers need no program.
    command: OnceCell<Result<(Program, Vec<String>)>>,
}

pub struct Reply {
    pub answer: Value,
    pub usage: Option<Value>,
}

impl Writer {
    /// `project` is a machine's id and the id of a project there, which may have a model of its own.
    pub async fn choose(
        engine: &Arc<Engine>,
        caller: &Caller,
        env: Option<&str>,
        project: Option<(&str, &str)>,
    ) -> Result<Self> {
        let fleet = Fleet::of(engine, caller).await?;
        let member = fleet.named(env.unwrap_or(LOCAL))?;
        if !member.link.place.is_on_this_computer() {
            let message = format!(
                "The text model runs on this computer, and {} is elsewhere. Name a T3 here with --model-env.",
                member.name
            );
            return Err(Error::new(Code::LocalTextModelRequired, message));
        }
        let connection = member.reach(engine).await.live().map_err(|mut error| {
            error.message.insert_str(0, &format!("The text model is a setting of {}. ", member.name));
            error
        })?;
        let id = &connection.server.environment_id;
        let project = project.filter(|(machine, _)| machine == id).map(|(_, project)| project);
        let settings = connection.settings().await?;
        let model = match &Config::load(caller)?.text_model {
            Some(choice) => settings.named_text_model(choice)?,
            None => settings.text_model(project)?,
        };
        let identity = json!({
            "environmentId": id,
            "model": model.selection,
            "driver": model.driver.id(),
            "configurationHash": work::digest(&json!([model.config, model.variables]).to_string()),
        });
        let (engine, caller, machine) = (engine.clone(), caller.surroundings(), member.name.clone());
        Ok(Self { engine, caller, machine, model, identity, command: OnceCell::new() })
    }

    async fn program(&self) -> Result<Program> {
        let Self { caller, model, .. } = self;
        let (name, variable, home) = match model.driver {
            Driver::Codex => ("codex", "CODEX_HOME", model.setting("shadowHomePath")),
            Driver::Claude => ("claude", "CLAUDE_CONFIG_DIR", None),
        };
        let resolve = |path: &str| paths::absolute(path, &caller.user_home, Some(&caller.user_home));
        let home = home.or(model.setting("homePath")).map(resolve).transpose()?;
        let mut variables = Vec::from(WITHHELD.map(|name| (name.to_owned(), None)));
        variables.extend(Config::load(caller).unwrap_or_default().token_variables().map(|name| (name, None)));
        variables.push(("PATH".into(), Some(login_shell::path(&caller.programs).await)));
        variables.push((variable.into(), caller.agent_folders.get(variable).map(Into::into)));
        variables.extend(model.variables.iter().map(|(name, value)| (name.clone(), Some(value.into()))));
        variables.extend(home.map(|home| (variable.into(), Some(home.into()))));
        if model.driver == Driver::Codex {
            let (name, value) = codex::NO_ENVIRONMENT;
            variables.push((name.into(), Some(value.into())));
        }
        let name = model.setting("binaryPath").unwrap_or(name);
        let path = if name.contains('/') { resolve(name)? } else { name.into() };
        Ok(Program { path, variables, home: None })
    }

    /// Fails if the program is missing, or cannot run without tools.
    pub async fn command(&self) -> Result<&(Program, Vec<String>)> {
        let prepare = || async {
            let (mut program, folder) = (self.program().await?, scratch()?);
            let arguments = match self.model.driver {
                Driver::Codex => {
                    let home =
                        codex_home::hide_instructions(&mut program, &self.caller, folder.path()).await?;
                    [codex::arguments(&program, &self.model, folder.path()).await?, home].concat()
                }
                Driver::Claude => claude::arguments(&program, &self.model, folder.path()).await?,
            };
            Ok((program, arguments))
        };
        self.command.get_or_init(prepare).await.as_ref().map_err(Clone::clone)
    }

    /// `read` gives nothing for an answer that does not fit the schema. Also gives the tokens used.
    pub async fn ask<T>(
        &self,
        prompt: &str,
        schema: &Value,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Result<(T, Option<Value>)> {
        let (program, arguments) = self.command().await?;
        let _turn = self.engine.models.programs.acquire().await.map_err(Error::internal)?;
        let folder = scratch()?;
        let Reply { answer, usage } = match self.model.driver {
            Driver::Codex => codex::ask(program, arguments, folder.path(), prompt, schema).await?,
            Driver::Claude => claude::ask(program, arguments, folder.path(), prompt, schema).await?,
        };
        let unfit = || program.failed(Code::ModelResponse, "did not answer in the form that it was asked to");
        Ok((read(answer).ok_or_else(unfit)?, usage))
    }
}
