//! `config.json`: the machines that the user has named.

use std::{collections::BTreeMap, fmt, fs::File, io, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value};
use url::{Host, Url};

use crate::{Code, Error, Result, caller::Caller, input::Text, paths};

pub const LOCAL: &str = "local";
pub const ALL: &str = "all";
/// With an environment id after it, this names any machine.
pub const BY_ID: &str = "connect-";
/// In MiB.
const SIZE_LIMIT: u64 = 1;

#[derive(Debug, Default, PartialEq)]
pub struct Config {
    /// `local` first, then by name.
    pub machines: Vec<(String, Place)>,
    /// Unset if T3 Connect is turned off.
    pub connect: Option<Arc<ConnectSettings>>,
    /// The names of machines that are left out of the local copy.
    pub exclude: Vec<String>,
    /// What agents may do that is otherwise the user's.
    pub agents_may: Vec<Power>,
    /// Used in place of T3's own text model.
    pub text_model: Option<TextModelChoice>,
    /// Top-level keys that mean nothing to us.
    pub ignored_keys: Vec<String>,
    /// False when there is no file, and `local` is the only machine.
    pub exists: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a provider and a model")]
pub struct TextModelChoice {
    /// The id of one of T3's provider instances.
    pub provider: Text,
    pub model: Text,
}

/// Something that only the user does, unless `agents.allow` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    Approve,
    Permission,
    Delete,
    /// Pairing, unlocking the T3 Connect sign-in, and leaving machines out.
    Machines,
    Terminal,
}

crate::display_as_serialized!(Power);

/// One way to reach a T3 server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Home { path: PathBuf, command: Option<Vec<String>> },
    Url { origin: String, token_env: String },
    Paired { origin: String, environment_id: String },
    Connect { origin: String, environment_id: String, settings: Arc<ConnectSettings> },
}

/// Where T3's saved sign-in is, and the services that accept it. The engine stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectSettings {
    pub home: PathBuf,
    pub relay: String,
    pub issuer: String,
    pub template: String,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Document {
    #[serde(default, with = "serde_with::rust::maps_duplicate_key_is_error")]
    environments: BTreeMap<String, Entry>,
    #[serde(default)]
    connect: Option<Connect>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    agents: Agents,
    #[serde(default, rename = "textModel")]
    text_model: Option<TextModelChoice>,
    #[serde(flatten)]
    rest: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct Entry {
    home: Option<String>,
    command: Option<Vec<String>>,
    url: Option<String>,
    token_env: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct Connect {
    enabled: Option<bool>,
    home: Option<String>,
    relay_url: Option<String>,
    issuer_url: Option<String>,
    jwt_template: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Agents {
    allow: Vec<String>,
}

impl Config {
    pub fn load(caller: &Caller) -> Result<Self> {
        match read(caller)? {
            Some(text) => Self::parse(&text, caller),
            None => Ok(Self { exists: false, ..Self::build(Document::default(), caller)? }),
        }
    }

    /// The whole file, for an edit that keeps the keys that we do not know.
    pub fn document(caller: &Caller) -> Result<Map<String, Value>> {
        let Some(text) = read(caller)? else { return Ok(Map::new()) };
        serde_json::from_str(&text).map_err(|error| malformed(caller, error))
    }

    /// The names that `tokenEnv` gives.
    pub fn token_variables(self) -> impl Iterator<Item = String> {
        self.machines.into_iter().filter_map(|(_, place)| match place {
            Place::Url { token_env, .. } => Some(token_env),
            _ => None,
        })
    }

    fn parse(text: &str, caller: &Caller) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        let document = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner() {
            inner if inner.is_data() => malformed(caller, error),
            inner => invalid(caller, format_args!("{inner}. It must be one JSON object, without comments")),
        })?;
        json.end().map_err(|error| malformed(caller, error))?;
        Self::build(document, caller)
    }

    fn build(mut document: Document, caller: &Caller) -> Result<Self> {
        let local = document.environments.remove(LOCAL).unwrap_or_default();
        let connect = document.connect.unwrap_or_default().settings(local.home.as_deref(), caller)?;
        let mut machines = Vec::new();
        for (name, entry) in [(LOCAL.to_owned(), local)].into_iter().chain(document.environments) {
            let place = entry.place(&name, caller)?;
            machines.push((name, place));
        }
        let power = |name: &String| {
            let power = Power::deserialize(Value::from(name.trim().to_lowercase()));
            power.map_err(|error| invalid(caller, format_args!("agents.allow: {error}")))
        };
        Ok(Self {
            machines,
            connect,
            exclude: document.exclude.iter().map(|name| name.trim().to_owned()).collect(),
            agents_may: document.agents.allow.iter().map(power).collect::<Result<_>>()?,
            text_model: document.text_model,
            ignored_keys: document.rest.into_keys().collect(),
            exists: true,
        })
    }
}

/// Gives nothing if there is no file, and none was asked for.
fn read(caller: &Caller) -> Result<Option<String>> {
    match File::open(&caller.config).and_then(|file| paths::read_text(file, SIZE_LIMIT)) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(invalid(caller, error)),
        Err(_) if caller.config_named => {
            let message =
                format!("There is no file {}. Check the path given to --config.", caller.config.display());
            Err(Error::new(Code::ConfigNotFound, message))
        }
        Err(_) => Ok(None),
    }
}

/// The parser quotes a string that is in the wrong place, and that may be a token or a pairing link.
fn malformed(caller: &Caller, error: impl fmt::Display) -> Error {
    let cause = error.to_string();
    match cause.split_once("string \"").zip(cause.rsplit_once("\", expected")) {
        Some(((before, _), (_, after))) => invalid(caller, format_args!("{before}string, expected{after}")),
        None => invalid(caller, cause),
    }
}

impl Connect {
    fn settings(self, local_home: Option<&str>, caller: &Caller) -> Result<Option<Arc<ConnectSettings>>> {
        let wrong = |key: &str, cause: &str| invalid(caller, format_args!("connect.{key}: {cause}"));
        let text = |key: &str, value: Option<String>| match value.as_deref().map(str::trim) {
            Some("") => Err(wrong(key, "it is empty")),
            value => Ok(value.map(str::to_owned)),
        };
        let service = |key: &str, url: Option<String>, default: &str| match text(key, url)? {
            Some(url) => origin(&url).map_err(|cause| wrong(key, cause)),
            None => Ok(default.to_owned()),
        };
        let own_home = text("home", self.home)?;
        let home = local_home.or(own_home.as_deref());
        let home = home.map(|home| paths::absolute(home.trim(), &caller.user_home, caller.config_folder()));
        let settings = ConnectSettings {
            home: caller.home.clone().or(home.transpose()?).unwrap_or_else(|| caller.default_home.clone()),
            relay: service("relayUrl", self.relay_url, "https://relay.t3.codes")?,
            issuer: service("issuerUrl", self.issuer_url, "https://clerk.t3.codes")?,
            template: text("jwtTemplate", self.jwt_template)?.unwrap_or("t3-relay".into()),
        };
        Ok((self.enabled != Some(false)).then(|| Arc::new(settings)))
    }
}

/// Whether it can stand before the colon of a reference.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

impl Entry {
    fn place(self, name: &str, caller: &Caller) -> Result<Place> {
        let wrong = |cause: &str| invalid(caller, format_args!("environments.{name}: {cause}"));
        if !is_name(name) {
            return Err(wrong("a name may only have letters, digits, _ and -"));
        }
        if name.eq_ignore_ascii_case(ALL) || (name != LOCAL && name.eq_ignore_ascii_case(LOCAL)) {
            return Err(wrong("that name is reserved"));
        }
        let trimmed = |key: &str, value: Option<String>| match value.as_deref().map(str::trim) {
            Some("") => Err(wrong(&format!("{key} is empty"))),
            value => Ok(value.map(str::to_owned)),
        };
        let resolve = |path: &str| paths::absolute(path, &caller.user_home, caller.config_folder());
        let named_home = caller.home.clone().filter(|_| name == LOCAL);
        let home = trimmed("home", self.home)?;
        let mut command = self.command;
        match (trimmed("url", self.url)?, trimmed("tokenEnv", self.token_env)?) {
            (Some(_), _) | (_, Some(_)) if home.is_some() || command.is_some() => {
                Err(wrong("give either home and command, or url and tokenEnv"))
            }
            (Some(_), None) | (None, Some(_)) => Err(wrong("url and tokenEnv go together")),
            (Some(url), Some(token_env)) if named_home.is_none() => {
                // A token pasted here by mistake must not be repeated in messages.
                if token_env.len() > 100 || !token_env.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    return Err(wrong("tokenEnv must be the name of a variable, such as T3_TOKEN"));
                }
                let origin =
                    origin(&url).map_err(|cause| Error::new(Code::InvalidUrl, wrong(cause).message))?;
                Ok(Place::Url { origin, token_env })
            }
            _ if name != LOCAL && home.is_none() && command.is_none() => {
                Err(wrong("give home, command, or url with tokenEnv"))
            }
            _ => {
                if let Some(command) = &mut command {
                    let program = command.first_mut().filter(|program| !program.trim().is_empty());
                    let program = program.ok_or_else(|| wrong("command is empty"))?;
                    *program = match program.trim() {
                        path if path.contains('/') => resolve(path)?.to_string_lossy().into_owned(),
                        name => name.to_owned(),
                    };
                }
                let path = named_home.or(home.as_deref().map(resolve).transpose()?);
                Ok(Place::Home { path: path.unwrap_or_else(|| caller.default_home.clone()), command })
            }
        }
    }
}

/// The origin that `url` names, if a token can safely be sent there.
pub fn origin(url: &str) -> Result<String, &'static str> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("url must begin with https://")?;
    let origin = url.origin().ascii_serialization();
    if url.as_str() != format!("{origin}/") {
        return Err("url must have no path, query, fragment or credentials");
    }
    if url.scheme() == "http" && !is_loopback(&url) {
        return Err("url must use https, unless it is a tunnel on localhost");
    }
    Ok(origin)
}

impl Place {
    /// The home's path or the URL.
    pub fn address(&self) -> String {
        match self {
            Self::Home { path, .. } => path.to_string_lossy().into(),
            Self::Url { origin, .. } | Self::Paired { origin, .. } | Self::Connect { origin, .. } => {
                origin.clone()
            }
        }
    }

    /// The one machine that may answer here. A home or a URL leads to whichever does.
    pub fn environment_id(&self) -> Option<&str> {
        match self {
            Self::Paired { environment_id, .. } | Self::Connect { environment_id, .. } => {
                Some(environment_id)
            }
            Self::Home { .. } | Self::Url { .. } => None,
        }
    }

    /// How `environments` names this kind of place.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Home { .. } => "local",
            Self::Url { .. } => "direct",
            Self::Paired { .. } => "paired",
            Self::Connect { .. } => "connect",
        }
    }

    pub fn needs_network(&self) -> bool {
        !self.is_on_this_computer() && is_remote(&self.address())
    }

    pub fn is_on_this_computer(&self) -> bool {
        matches!(self, Self::Home { .. })
    }
}

pub fn is_remote(origin: &str) -> bool {
    Url::parse(origin).is_ok_and(|url| !is_loopback(&url))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn invalid(caller: &Caller, cause: impl fmt::Display) -> Error {
    Error::new(
        Code::InvalidConfig,
        format!("Cannot use {}: {cause}. Correct the file.", caller.config.display()),
    )
}

#[cfg(test)]
mod tests;
