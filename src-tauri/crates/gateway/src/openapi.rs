//! The OpenAPI description of the routes.

use serde_json::{Map, Value, json};
use t3threads_api::{VERSION, command::Definition};

use crate::{Backend, offer};

pub fn describe(backend: &impl Backend) -> Value {
    let paths: Map<_, _> =
        offer::commands(backend).map(|(definition, schema)| route(definition, schema)).collect();
    let error = json!({
        "type": "object",
        "required": ["code", "message", "retryable"],
        "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "retryable": {"type": "boolean"}},
    });
    json!({
        "openapi": "3.1.0",
        "info": {"title": "t3threads", "version": VERSION},
        "paths": paths,
        // The socket needs no token.
        "security": [{"token": []}, {}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Failure": response("The command failed.", "error", error)},
        },
    })
}

fn route(definition: &Definition, mut schema: Map<String, Value>) -> (String, Value) {
    let about = schema.shift_remove("description").unwrap_or("".into());
    let mut schema = Value::Object(schema);
    let mut path = format!("/{}", definition.name);
    let mut item = json!({});
    let is_required = |schema: &Value, name: &str| {
        schema["required"].as_array().is_some_and(|all| all.contains(&name.into()))
    };
    // A list or an optional argument fits the query and the body better.
    if let Some(name) = definition.positional
        && schema["properties"][name]["type"] == "string"
        && is_required(&schema, name)
    {
        path += &format!("/{{{name}}}");
        let property = schema["properties"].as_object_mut().and_then(|all| all.shift_remove(name));
        item["parameters"] = json!([{"name": name, "in": "path", "required": true, "schema": property}]);
        schema["required"].as_array_mut().into_iter().for_each(|all| all.retain(|other| other != name));
    }
    let success = response("The result.", "data", (definition.output_schema)().into());
    let operation = |method: &str| {
        json!({
            "operationId": format!("{method}-{}", definition.name),
            "summary": definition.summary,
            "description": about,
            "responses": {"200": success, "default": {"$ref": "#/components/responses/Failure"}},
        })
    };
    if !definition.effect.writes() {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let parameters = properties.map(|(name, property)| {
            let mut parameter = json!({"name": name, "in": "query", "required": is_required(&schema, name)});
            match property["type"].as_str() {
                Some("object") => parameter["content"] = json!({"application/json": {"schema": property}}),
                _ => parameter["schema"] = property.clone(),
            }
            parameter
        });
        item["get"] = operation("get");
        item["get"]["parameters"] = parameters.collect();
    }
    let needs_body = schema["required"].as_array().is_some_and(|all| !all.is_empty());
    item["post"] = operation("post");
    item["post"]["requestBody"] =
        json!({"required": needs_body, "content": {"application/json": {"schema": schema}}});
    (path, item)
}

fn response(description: &str, key: &str, schema: Value) -> Value {
    let meta = json!({"type": "object", "properties": {"command": {"type": "string"}, "duration": {"type": "string"}}});
    let envelope = json!({
        "type": "object",
        "required": ["ok", key, "meta"],
        "properties": {"ok": {"const": key == "data"}, key: schema, "meta": meta},
    });
    json!({"description": description, "content": {"application/json": {"schema": envelope}}})
}
