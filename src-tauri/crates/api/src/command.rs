//! A command is its input type. The CLI's flags, the MCP tool and the socket route derive from it.

use schemars::{
    JsonSchema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{Result, config::Power};

pub trait Command: DeserializeOwned + JsonSchema + Send {
    const NAME: &str;
    /// One line, for lists of commands. The type's doc comment goes on from it.
    const SUMMARY: &str;
    /// The argument that the CLI takes without a flag.
    const POSITIONAL: Option<&str> = None;
    const EFFECT: Effect = Effect::Reads;
    /// Set if the whole command is the user's, unless the configuration allows agents too. The engine
    /// checks this before the handler runs.
    const POWER: Option<Power> = None;
    type Output: Serialize + JsonSchema;
}

/// The most that a command can do. Agents decide by this whether to ask their user first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Reads,
    /// It changes nothing, but sends thread text to a model's provider.
    AsksModel,
    /// It changes something in t3threads or T3, and nothing is lost by that.
    Adds,
    /// The same, and it contacts an address that the caller gives.
    AddsMachine,
    /// It can stop, replace or remove something in t3threads or T3.
    Alters,
    /// It sets an agent or a shell to work, which can do anything.
    RunsCode,
}

impl Effect {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Reads | Self::AsksModel)
    }
}

/// The engine implements this once for each command.
pub trait Handle<C: Command> {
    fn handle(&self, input: C) -> impl Future<Output = Result<C::Output>> + Send;
}

/// What front ends know about a command. Schemas are built on demand, to keep start-up short.
pub struct Definition {
    pub name: &'static str,
    pub summary: &'static str,
    pub positional: Option<&'static str>,
    pub effect: Effect,
    pub power: Option<Power>,
    pub input_schema: fn() -> Map<String, Value>,
    pub output_schema: fn() -> Map<String, Value>,
    /// Checks arguments without running anything.
    pub check: fn(Map<String, Value>) -> Result<()>,
}

impl Definition {
    pub(crate) const fn of<C: Command>() -> Self {
        Self {
            name: C::NAME,
            summary: C::SUMMARY,
            positional: C::POSITIONAL,
            effect: C::EFFECT,
            power: C::POWER,
            input_schema: input_schema::<C>,
            output_schema: || schema::<C::Output>(SchemaSettings::draft2020_12().for_serialize()),
            check: |arguments| crate::input::parse::<C>(arguments).map(drop),
        }
    }
}

/// Optional arguments are simply left out, so their schemas need not offer null.
fn input_schema<C: Command>() -> Map<String, Value> {
    schema::<C>(SchemaSettings::draft2020_12().with_transform(RecursiveTransform(
        |schema: &mut schemars::Schema| {
            if let Some(Value::Array(types)) = schema.get("type") {
                schema.insert("type".into(), types[0].clone());
            }
            if let Some(Value::Array(values)) = schema.get_mut("enum") {
                values.retain(|value| !value.is_null());
            }
        },
    )))
}

/// A self-contained schema in the plain form that every MCP client reads.
pub fn schema<T: JsonSchema>(settings: SchemaSettings) -> Map<String, Value> {
    let mut objects_only = ReplaceBoolSchemas::default();
    objects_only.skip_additional_properties = true;
    let settings = settings.with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let tidy = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("title");
        // Formats such as "uint64" are not JSON Schema's own, and validators warn about them.
        if schema.get("format").is_some_and(|format| format != "date-time") {
            schema.remove("format");
        }
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    });
    let generator = settings.with_transform(objects_only).with_transform(tidy).into_generator();
    std::mem::take(generator.into_root_schema_for::<T>().ensure_object())
}

/// Lists the commands, and writes the one dispatcher for them.
macro_rules! register {
    ($($command:ty),* $(,)?) => {
        pub static COMMANDS: &[$crate::command::Definition] =
            &[$($crate::command::Definition::of::<$command>()),*];

        /// Runs the named command and gives its result as JSON.
        pub async fn dispatch<H>(
            handler: &H,
            name: &str,
            arguments: serde_json::Map<String, serde_json::Value>,
        ) -> $crate::Result<Box<serde_json::value::RawValue>>
        where
            $(H: $crate::command::Handle<$command>),*
        {
            $(if name == <$command as $crate::command::Command>::NAME {
                // Boxed, so that a quick command does not carry the state of the largest one.
                let output = Box::pin(handler.handle($crate::input::parse::<$command>(arguments)?)).await?;
                return serde_json::value::to_raw_value(&output).map_err($crate::Error::internal);
            })*
            let message = format!("The running engine has no command {name:?}. Run `t3threads service restart`.");
            Err($crate::Error::new($crate::Code::CommandNotFound, message))
        }
    };
}
pub(crate) use register;

/// Defines and registers commands that only the app's windows call, and that so need no help text.
macro_rules! private {
    ($($name:literal: $command:ty => $output:ty),* $(,)?) => {
        $(impl $crate::command::Command for $command {
            const NAME: &str = $name;
            const SUMMARY: &str = "";
            type Output = $output;
        })*
        $crate::command::register![$($command),*];
    };
}
pub(crate) use private;
