//! The socket's routes for our own programs. Every answer is lines of JSON, and a client that leaves
//! cancels its command.

mod public;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{
        ConnectInfo, DefaultBodyLimit, Path, State,
        connect_info::{Connected, IntoMakeServiceWithConnectInfo},
        rejection::BytesRejection,
    },
    http::header,
    middleware,
    response::{IntoResponse, Response},
    routing::post,
    serve::IncomingStream,
};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream};
use serde_json::value::{RawValue, to_raw_value};
use t3threads_api::{
    Code, Error, Result, VERSION, commands, input, request,
    wire::{self, Host, Line, Progress},
};
use tokio::{net::UnixListener, sync::mpsc, time::Instant};

use crate::{Engine, Feed, commands::Call, engine::panics, host};

/// Quick commands report no progress at all.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Some MCP clients wait only as long as progress keeps coming.
const PROGRESS_REPEAT: Duration = Duration::from_secs(5);

/// How long a command that met a damaged database holds its failure back, for the repair to begin.
const REPAIR_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Served {
    engine: Arc<Engine>,
    endings: mpsc::Sender<host::Ending>,
}

/// The id of the process at the other end of a connection.
#[derive(Clone)]
pub struct Peer(Option<u32>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok()))
    }
}

pub fn router(
    engine: Arc<Engine>,
    endings: mpsc::Sender<host::Ending>,
) -> IntoMakeServiceWithConnectInfo<Router, Peer> {
    let control = |ending: Option<host::Ending>| {
        post(async move |State(served): State<Served>| {
            // The app is never evicted.
            if let Some(ending) = ending
                .filter(|&ending| ending == host::Ending::Stopped || served.engine.status.host != Host::App)
            {
                let _ = served.endings.try_send(ending);
            }
            status(&served.engine)
        })
    };
    Router::new()
        .route(&format!("{}{{command}}", wire::CALL), post(call))
        .route(wire::FOLLOW, post(follow))
        .route(wire::STATUS, control(None))
        .route(wire::STOP, control(Some(host::Ending::Stopped)))
        .route(wire::YIELD, control(Some(host::Ending::Displaced)))
        .route(
            wire::SHOW,
            post(async |State(Served { engine, .. }): State<Served>| {
                engine.summoned.notify_one();
                status(&engine)
            }),
        )
        .route_layer(middleware::from_fn(public::keep_out))
        .fallback(async |State(served): State<Served>, ConnectInfo(Peer(pid)), request| {
            public::answer(served.engine, pid, request).await
        })
        .layer(DefaultBodyLimit::max(request::SIZE_LIMIT))
        .with_state(Served { engine, endings })
        .into_make_service_with_connect_info()
}

fn status(engine: &Engine) -> Response {
    whole(last_line(to_raw_value(&engine.current_status()).map_err(Error::internal)))
}

fn admit(engine: &Engine, body: Result<Bytes, BytesRejection>) -> Result<wire::Call> {
    let body = body.map_err(|_| request::too_large())?;
    request::check(&body)?;
    let request: wire::Call =
        serde_json::from_slice(&body).map_err(|_| Error::invalid("The request is not a t3threads call."))?;
    if request
        .version
        .as_deref()
        .is_some_and(|version| version != VERSION && host::is_newer(version, VERSION))
    {
        if engine.status.host != Host::App {
            return Err(Error::new(
                Code::EngineOutdated,
                format!("The running engine is {VERSION}. Run `t3threads service restart`."),
            ));
        }
        engine.outdated.notify_one();
    }
    Ok(request)
}

async fn call(
    State(Served { engine, .. }): State<Served>,
    Path(name): Path<String>,
    ConnectInfo(Peer(pid)): ConnectInfo<Peer>,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let mut running = match admit(&engine, body) {
        Ok(mut request) => {
            request.caller.signs.pid = pid;
            Running::start(engine.clone(), name, request)
        }
        Err(error) => return whole(Line::Failed(error)),
    };
    let first = encode(running.next().await);
    if running.ended {
        return respond(first.into());
    }
    let rest = stream::unfold(running, async |mut running| {
        if running.ended { None } else { Some((encode(running.next().await), running)) }
    });
    streamed(&engine, stream::iter([first]).chain(rest))
}

struct Running {
    command: BoxFuture<'static, Line>,
    call: Arc<Call>,
    items: mpsc::Receiver<Box<RawValue>>,
    reported: Option<(Option<Progress>, Instant)>,
    ended: bool,
}

impl Running {
    fn start(engine: Arc<Engine>, name: String, mut request: wire::Call) -> Self {
        let mut arguments = std::mem::take(&mut request.arguments);
        request.caller.signs.take_from(&mut arguments);
        request.caller.signs.command.clone_from(&name);
        let (mut call, items) = Call::new(engine, request);
        call.over_socket = true;
        let call = Arc::new(call);
        let handler = call.clone();
        let command = async move {
            let outcome = panics::contain("a command", handler.run(&name, arguments)).await;
            let Engine { store, stop, .. } = &*handler.engine;
            // With no answer, the client asks the next engine, which has the repaired database.
            if outcome.as_ref().is_ok_and(Result::is_err)
                && store.damage.is_cancelled()
                && tokio::time::timeout(REPAIR_PATIENCE, stop.cancelled()).await.is_ok()
            {
                std::future::pending::<()>().await;
            }
            last_line(outcome.flatten())
        };
        Self { command: command.boxed(), call, items, reported: None, ended: false }
    }

    /// The next lines to send: none, if a while has passed with nothing new.
    async fn next(&mut self) -> Vec<Line> {
        tokio::select! {
            biased;
            last = &mut self.command => {
                self.ended = true;
                let items = std::iter::from_fn(|| self.items.try_recv().ok());
                items.map(Line::Item).chain([last]).collect()
            }
            Some(item) = self.items.recv() => vec![Line::Item(item)],
            () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                let progress = self.call.progress.lock().clone();
                let due = self.reported.as_ref().is_none_or(|(last, at)| *last != progress || at.elapsed() > PROGRESS_REPEAT);
                if due {
                    self.reported = Some((progress.clone(), Instant::now()));
                }
                progress.filter(|_| due).map(Line::Progress).into_iter().collect()
            }
        }
    }
}

async fn follow(
    State(Served { engine, .. }): State<Served>,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let items = |events: Vec<commands::Event>| {
        encode(events.iter().filter_map(|event| to_raw_value(event).ok()).map(Line::Item))
    };
    let owner = engine.clone();
    let open = async move {
        let request = admit(&owner, body)?;
        Feed::open(&owner, &request.caller, input::parse(request.arguments)?).await
    };
    let lines = open.map(move |opened| match opened {
        Ok((feed, opening)) => {
            let rest = stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)));
            stream::iter([opening]).chain(rest).map(items).boxed()
        }
        Err(error) => stream::iter([encode([Line::Failed(error)])]).boxed(),
    });
    streamed(&engine, lines.flatten_stream())
}

fn last_line(outcome: Result<Box<RawValue>>) -> Line {
    outcome.map_or_else(Line::Failed, Line::Done)
}

fn encode(lines: impl IntoIterator<Item = Line>) -> Bytes {
    let mut bytes = Vec::new();
    for line in lines {
        if let Line::Done(result) = &line {
            bytes.reserve(result.get().len() + 16);
        }
        serde_json::to_writer(&mut bytes, &line).expect("a line is plain JSON");
        bytes.push(b'\n');
    }
    bytes.into()
}

fn respond(body: Body) -> Response {
    ([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response()
}

fn whole(line: Line) -> Response {
    respond(encode([line]).into())
}

/// Ends without a last line when the engine stops, which tells the client to ask the next engine.
fn streamed(engine: &Engine, lines: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    respond(Body::from_stream(
        lines.take_until(engine.stop.clone().cancelled_owned()).map(Ok::<_, Infallible>),
    ))
}
