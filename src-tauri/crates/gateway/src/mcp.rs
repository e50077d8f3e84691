//! The MCP server, for every transport. It holds none of the engine's state, so it outlives any engine.

use std::sync::Arc;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        Tool, ToolAnnotations,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::{Map, Value};
use t3threads_api::{
    Code, Error, Result, VERSION,
    caller::MCP_META,
    command::{Definition, Effect},
    commands, input,
    more::{MORE, More},
    text,
    wire::Progress,
};
use tokio::sync::mpsc;

use crate::{Backend, offer, paced::Paced, paging};

const INSTRUCTIONS: &str = include_str!("mcp-instructions.txt");

struct Server<B>(Arc<B>);

/// Serves on standard input and output, until the input closes.
pub async fn serve_stdio(backend: impl Backend) -> Result<()> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport = Paced::new(rmcp::transport::async_rw::AsyncRwTransport::new_server(input, output));
    // A client that closes its end before the handshake has simply left.
    if let Ok(session) = Server(Arc::new(backend)).serve(transport).await {
        session.waiting().await.map_err(Error::internal)?;
    }
    Ok(())
}

/// Answers one request of the streamable HTTP transport, with no session.
pub async fn answer(backend: Arc<impl Backend>, request: Request) -> Response {
    // A socket has no host name, and a port's guard has already checked it.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(t3threads_api::request::SIZE_LIMIT);
    let server = move || Ok(Server(backend.clone()));
    let service = StreamableHttpService::new(server, Arc::new(NeverSessionManager::default()), config);
    service.handle(request).await.into_response()
}

fn tool(definition: &Definition, mut schema: Map<String, Value>) -> Tool {
    let more = schema.shift_remove("description");
    let description =
        format!("{}. {}", definition.summary, more.as_ref().and_then(Value::as_str).unwrap_or_default());
    let effect = definition.effect;
    let hints = ToolAnnotations::new()
        .read_only(!effect.writes())
        .idempotent(!effect.writes())
        .destructive(matches!(effect, Effect::Alters | Effect::RunsCode))
        .open_world(matches!(effect, Effect::AsksModel | Effect::AddsMachine | Effect::RunsCode));
    let mut output = (definition.output_schema)();
    if definition.name != MORE.name {
        output = paging::extend_schema(output);
    }
    Tool::new(definition.name, description.trim_end().to_owned(), schema)
        .with_raw_output_schema(Arc::new(output))
        .with_annotations(hints)
}

impl<B: Backend> ServerHandler for Server<B> {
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
        let tools = offer::commands(&*self.0)
            .chain([(&MORE, (MORE.input_schema)())])
            .map(|(definition, schema)| tool(definition, schema));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(definition) = commands::find(&request.name).or((request.name == MORE.name).then_some(&MORE))
        else {
            let data = serde_json::json!({"code": Code::CommandNotFound});
            return Err(ErrorData::invalid_params(
                format!("There is no tool {:?}.", text::one_line(&request.name, 100)),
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
                let structured = serde_json::from_str(&json).ok();
                let mut result = CallToolResult::success(vec![ContentBlock::text(json)]);
                result.structured_content = structured;
                result
            }
            // Clients check structured content against the output schema, so an error is only text.
            Err(error) => {
                let json = paging::fit("", serde_json::json!(error).to_string(), paging::ERROR_LIMIT).await;
                let json = json.unwrap_or_else(|error| serde_json::json!(error).to_string());
                CallToolResult::error(vec![ContentBlock::text(json)])
            }
        };
        Ok(result.into())
    }
}

impl<B: Backend> Server<B> {
    async fn run(
        &self,
        definition: &Definition,
        mut arguments: Map<String, Value>,
        context: &RequestContext<RoleServer>,
    ) -> Result<String> {
        if definition.name == MORE.name {
            return paging::page(&input::parse::<More>(arguments)?.cursor);
        }
        (definition.check)(arguments.clone())?;
        arguments.insert(MCP_META.into(), serde_json::json!(context.meta));
        let (sender, mut reports) = mpsc::channel::<Progress>(1);
        let call = self.0.call(definition.name, arguments, move |progress| drop(sender.try_send(progress)));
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
        let json = Box::<str>::from(tokio::join!(call, notify).0?);
        paging::fit(definition.name, json.into(), paging::RESULT_LIMIT).await
    }
}
