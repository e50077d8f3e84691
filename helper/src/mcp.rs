//! The MCP server on standard input and output. It holds no state, so it outlives any engine.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        Tool, ToolAnnotations,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use t3threads_api::{
    Code, Error, Result, VERSION,
    command::{Command, Definition},
    commands::{self, COMMANDS, Manage, ManageAction},
    config::{Config, Power},
    wire::Progress,
};
use tokio::sync::mpsc;

use crate::remote::Remote;

const INSTRUCTIONS: &str = include_str!("mcp-instructions.txt");

struct Server(Remote);

pub async fn serve(mut remote: Remote) -> Result<()> {
    remote.serves_mcp = true;
    // A client that closes its end before the handshake has simply left.
    if let Ok(session) = Server(remote).serve(rmcp::transport::stdio()).await {
        session.waiting().await.map_err(Error::internal)?;
    }
    Ok(())
}

/// What is the user's to do is not offered. The engine refuses it as well.
fn tool(definition: &Definition, allowed: &[Power]) -> Option<Tool> {
    let is_offered = |power: Option<Power>| power.is_none_or(|power| allowed.contains(&power));
    is_offered(definition.power).then_some(())?;
    let mut schema = (definition.input_schema)();
    if let Some(Value::Object(properties)) =
        schema.get_mut("properties").filter(|_| definition.name == Manage::NAME)
    {
        properties["action"]["enum"].as_array_mut()?.retain(|action| {
            ManageAction::deserialize(action).is_ok_and(|action| is_offered(action.power()))
        });
        let reserved = [("permission", Power::Permission), ("yes", Power::Delete)];
        properties
            .retain(|key, _| reserved.iter().all(|(name, power)| key != name || is_offered(Some(*power))));
    }
    let more = schema.shift_remove("description");
    let description =
        format!("{}. {}", definition.summary, more.as_ref().and_then(Value::as_str).unwrap_or_default());
    let writes = definition.writes;
    let hints =
        ToolAnnotations::new().read_only(!writes).destructive(writes).idempotent(!writes).open_world(writes);
    Some(
        Tool::new(definition.name, description, schema)
            .with_raw_output_schema(Arc::new((definition.output_schema)()))
            .with_annotations(hints),
    )
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("t3threads", VERSION))
            .with_instructions(INSTRUCTIONS.trim_end())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let allowed = self
            .0
            .caller()
            .and_then(|caller| Config::load(&caller))
            .map(|config| config.agents_may)
            .unwrap_or_default();
        Ok(ListToolsResult::with_all_items(
            COMMANDS.iter().filter_map(|definition| tool(definition, &allowed)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(definition) = commands::find(&request.name) else {
            let data = serde_json::json!({"code": Code::CommandNotFound});
            return Err(ErrorData::invalid_params(
                format!("There is no tool {:?}.", request.name),
                Some(data),
            ));
        };
        let outcome = context
            .ct
            .run_until_cancelled(self.run(definition, request.arguments.unwrap_or_default(), &context))
            .await;
        let result = match outcome
            .unwrap_or_else(|| Err(Error::new(Code::Cancelled, "The call was cancelled.")))
        {
            Ok(json) => {
                let structured = serde_json::from_str(json.get()).ok();
                let mut result = CallToolResult::success(vec![ContentBlock::text(Box::<str>::from(json))]);
                result.structured_content = structured;
                result
            }
            // Clients check structured content against the output schema, so an error is only text.
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(serde_json::json!(error).to_string())])
            }
        };
        Ok(result.into())
    }
}

impl Server {
    async fn run(
        &self,
        definition: &Definition,
        arguments: Map<String, Value>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Box<RawValue>> {
        (definition.check)(arguments.clone())?;
        let (sender, mut reports) = mpsc::channel::<Progress>(1);
        let call =
            self.0.call(definition.name, arguments, move |progress| drop(sender.try_send(progress)), |_| ());
        let notify = async {
            // Progress must rise with every notice, though a command goes through several stages.
            let mut sent = 0.0;
            while let Some(Progress { message, done, total }) = reports.recv().await {
                let Some(token) = context.meta.get_progress_token() else { continue };
                sent = f64::max(done as f64, sent + 0.001);
                let mut notice = ProgressNotificationParam::new(token, sent).with_message(message);
                notice.total = total.map(|total| f64::max(total as f64, sent));
                let _ = context.peer.notify_progress(notice).await;
            }
        };
        tokio::join!(call, notify).0
    }
}
