//! The routes: `/COMMAND` and `/COMMAND/POSITIONAL`, MCP, and the documents that describe them.

use std::{sync::Arc, time::Instant};

use axum::{
    body::{self, Body},
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use t3threads_api::{
    Code, Error, Result,
    agents::{SKILL, skill_description},
    command::Definition,
    commands, input, request, text,
};

use crate::{
    Backend, mcp, openapi,
    reply::{document, envelope, refuse, with_header},
};

pub async fn answer(backend: Arc<impl Backend>, request: Request) -> Response {
    let (began, method) = (Instant::now(), request.method().clone());
    let path = request.uri().path().trim_matches('/').to_owned();
    let reads = matches!(method, Method::GET | Method::HEAD);
    let description = || openapi::describe(&*backend).to_string();
    let (name, positional) = path.split_once('/').map_or((&*path, None), |(name, rest)| (name, Some(rest)));
    let definition = match &*path {
        "mcp" => {
            let (head, body) = request.into_parts();
            return match read(body).await {
                Ok(body) => mcp::answer(backend, Request::from_parts(head, body.into())).await,
                Err((status, error)) => (status, refuse(error)).into_response(),
            };
        }
        "openapi.json" | ".well-known/openapi.json" if reads => {
            return document("application/json", description());
        }
        // JSON is YAML too.
        "openapi.yml" if reads => return document("application/yaml", description()),
        ".well-known/skills/index.json" if reads => {
            let skill =
                json!({"name": "t3threads", "description": skill_description(), "files": ["SKILL.md"]});
            return document("application/json", json!({"skills": [skill]}).to_string());
        }
        ".well-known/skills/t3threads/SKILL.md" if reads => {
            return document("text/markdown; charset=utf-8", SKILL);
        }
        "service/status" if reads || method == Method::POST => {
            return envelope("service status", began, backend.service().await);
        }
        _ if matches!(name, "service" | "update" | "watch-run" | "setup") => {
            let message = format!("Only the command line does this. Run `t3threads {name}` there.");
            return refuse(Error::new(Code::UserOnly, message));
        }
        _ => {
            commands::find(name).filter(|definition| positional.is_none() || definition.positional.is_some())
        }
    };
    let Some(definition) = definition else {
        return refuse(Error::new(
            Code::CommandNotFound,
            "There is no such route. /openapi.json lists them.",
        ));
    };
    let failure = |error| envelope(name, began, Err(error));
    if method != Method::POST && (definition.effect.writes() || !reads) {
        let allowed = if definition.effect.writes() { "POST" } else { "GET, HEAD, POST" };
        let error = Error::new(Code::MethodNotAllowed, format!("`{name}` does not take {method}. Use POST."));
        return with_header(failure(error), header::ALLOW, allowed);
    }
    let query = request.uri().query().unwrap_or_default().to_owned();
    let body = match read(request.into_body()).await {
        Ok(body) => body,
        Err((status, error)) => return (status, failure(error)).into_response(),
    };
    match arguments(definition, positional, &query, &body) {
        Ok(arguments) => envelope(name, began, backend.call(name, arguments, |_| ()).await),
        Err(error) => failure(error),
    }
}

async fn read(body: Body) -> Result<String, (StatusCode, Error)> {
    // The other cause of failure is a client that has left.
    let bytes = body::to_bytes(body, request::SIZE_LIMIT).await;
    let bytes = bytes.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, request::too_large()))?;
    let text = text::decode(&bytes).map_err(|error| {
        (StatusCode::BAD_REQUEST, Error::invalid(format!("Cannot read the body: {error}.")))
    })?;
    request::check(text.as_bytes()).map_err(|error| (StatusCode::PAYLOAD_TOO_LARGE, error))?;
    Ok(text.into_owned())
}

/// Joins the path, the query and the body. None is ignored: a `dryRun` must count wherever it is put.
fn arguments(
    definition: &Definition,
    positional: Option<&str>,
    query: &str,
    body: &str,
) -> Result<Map<String, Value>> {
    let mut arguments: Map<String, Value> = match body.trim_end() {
        "" => Map::new(),
        body => serde_json::from_str(body).map_err(|error| {
            Error::invalid(format!(
                "The body must be a JSON object. See line {}, column {}.",
                error.line(),
                error.column()
            ))
        })?,
    };
    let decoded = positional.map(|text| percent_decode_str(text).decode_utf8()).transpose();
    let decoded = decoded.map_err(|_| Error::invalid("The path is not percent-encoded UTF-8."))?;
    let in_path = definition.positional.map(Into::into).zip(decoded);
    let pairs: Vec<_> = in_path.into_iter().chain(url::form_urlencoded::parse(query.as_bytes())).collect();
    let schema = if pairs.is_empty() { Value::Null } else { (definition.input_schema)().into() };
    for (key, text) in pairs {
        let property = &schema["properties"][&*key];
        if property["type"] == "array"
            && let Value::Array(items) = arguments.entry(&*key).or_insert_with(|| json!([]))
        {
            items.push(typed(&property["items"], &text));
        } else if arguments.insert(key.to_string(), typed(property, &text)).is_some() {
            return Err(Error::invalid(format!("The argument `{key}` is given twice.")));
        }
    }
    (definition.check)(arguments.clone())?;
    Ok(arguments)
}

/// Text that does not fit its type stays text, and the check of the arguments then names it.
fn typed(schema: &Value, text: &str) -> Value {
    let lower = text.trim().to_ascii_lowercase();
    match (schema["type"].as_str(), &*lower) {
        (Some("boolean"), "" | "true" | "1") => true.into(),
        (Some("boolean"), "false" | "0") => false.into(),
        (Some("object" | "integer" | "number"), _) => serde_json::from_str(text)
            .ok()
            .filter(|value: &Value| !value.is_null())
            .unwrap_or_else(|| text.into()),
        _ if schema["enum"].is_array() => input::choice(schema, text).into(),
        _ => text.into(),
    }
}
