//! The RPC methods, the scope that each needs, and the faults that lose commands.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use super::socket::Outgoing;
use super::{Shared, pause};
use crate::Faults;
use crate::Protocol::{self, One, Two};
use crate::auth::{OPERATE, OPERATE_TERMINALS, READ, READ_TERMINALS};
use crate::commands::{Command, Dispatch, Fields, Worktree};
use crate::model::SetUp;
use crate::turns::BEAT;
use crate::wire::errors::{self, Cause};
use crate::wire::{config, projection, shell};
use crate::world::{Arrival, World};

type Outcome = Result<Value, Cause>;

enum Method {
    Read(fn(&World, Fields) -> Outcome),
    Subscribe,
    SubscribeSetUp,
    Lifecycle,
    CancelSetUp,
    Dispatch,
    Launch,
    Project,
    Terminal(fn(&mut World, Fields) -> Outcome),
    Terminals,
    Attach,
}

fn method(protocol: Protocol, tag: &str) -> Option<Method> {
    Some(Method::Read(match (protocol, tag) {
        (_, "orchestration.subscribeShell") => return Some(Method::Subscribe),
        (_, "orchestration.dispatchCommand") => return Some(Method::Dispatch),
        (_, "subscribeServerLifecycle") => return Some(Method::Lifecycle),
        (One, "subscribeWorktreeSetup") => return Some(Method::SubscribeSetUp),
        (One, "worktreeSetup.cancel") => return Some(Method::CancelSetUp),
        (Two, "orchestration.launchThread") => return Some(Method::Launch),
        (_, "orchestration.getTurnDiff" | "orchestration.getFullThreadDiff") => crate::wire::diffs::read,
        (Two, "projects.mutate") => return Some(Method::Project),
        (_, "terminal.open") => return Some(Method::Terminal(World::open_terminal)),
        (_, "terminal.write") => return Some(Method::Terminal(World::write_terminal)),
        (_, "terminal.resize") => return Some(Method::Terminal(World::resize_terminal)),
        (_, "terminal.close") => return Some(Method::Terminal(World::close_terminal)),
        (_, "terminal.attach") => return Some(Method::Attach),
        (_, "subscribeTerminalMetadata") => return Some(Method::Terminals),
        (_, "server.probe") => |_, _| Ok(json!({})),
        (_, "server.getSettings") => |world, _| Ok(config::settings(world)),
        (_, "server.getConfig") => |world, _| Ok(config::config(world)),
        (_, "server.getHostResources") => |world, _| {
            world
                .load
                .clone()
                .ok_or_else(|| Cause::Die("Unknown request tag: server.getHostResources".into()))
        },
        (_, "projects.readFile") => |world, fields| config::git_file(world, &fields.name("relativePath")?),
        (_, "vcs.listRefs") => |world, fields| Ok(config::refs(world, &fields.name("cwd")?)),
        (_, "orchestration.getArchivedShellSnapshot") => |world, _| Ok(shell::archived(world)),
        (Two, "orchestration.getThreadFamily") => |world, it| Ok(shell::family(world, &it.name("threadId")?)),
        (Two, "orchestration.getOlderSettledThreads") => older_settled,
        (Two, "orchestration.getThreadProjection") => windowed_projection,
        _ => return None,
    }))
}

fn older_settled(world: &World, fields: Fields) -> Outcome {
    let before = fields.object("before")?;
    let thread = before.optional("threadId", Fields::name)?.unwrap_or_default();
    let limit = fields.get("limit", "1 to 50", |limit| limit.as_u64().filter(|it| (1..=50).contains(it)))?;
    Ok(shell::older_settled(
        world,
        (before.time("settledAt")?, &thread),
        limit as usize,
        &fields.0["projectIds"],
    ))
}

/// Cut to a window, with no cursor to say so.
fn windowed_projection(world: &World, fields: Fields) -> Outcome {
    let id = fields.name("threadId")?;
    let thread = world.thread(&id).filter(|_| !world.faults.failing_threads.contains(&id));
    Ok(projection::bounded(world, thread.ok_or_else(|| errors::unreadable_thread(&id))?)["projection"].take())
}

fn launch(world: &mut World, fields: Fields) -> Outcome {
    let (position, resumed) = world.launch(fields)?;
    let thread = &world.threads[position];
    let projection = projection::bounded(world, thread)["projection"].take();
    Ok(json!({
        "threadId": thread.id, "projection": projection, "resumed": resumed, "sequence": world.sequence,
    }))
}

/// Carries out a command, and notes the arrival of a message.
fn record(world: &mut World, dispatch: Dispatch) -> Result<u64, Cause> {
    let arrival = match &dispatch.command {
        Command::Message(message) if !world.receipts.contains_key(&dispatch.id) => Some(Arrival {
            thread: dispatch.thread.clone(),
            text: message.text.clone(),
            at: Instant::now(),
            while_busy: world.thread(&dispatch.thread).is_some_and(|thread| thread.current_turn().is_some()),
        }),
        _ => None,
    };
    world.dispatch(dispatch).inspect(|_| world.arrivals.extend(arrival))
}

/// One request in flight.
pub struct Call {
    pub shared: Arc<Shared>,
    pub id: Value,
    pub out: mpsc::UnboundedSender<Outgoing>,
    pub acked: Arc<Notify>,
}

impl Call {
    pub async fn run(self, request: Value, scopes: Vec<String>) {
        let tag = request["tag"].as_str().unwrap_or_default();
        self.shared.arrive(format!("RPC {tag}")).await;
        let outcome = self.answer(tag, &request["payload"], &scopes).await;
        let frame = |outcome| Outgoing::Frame(errors::exit(&self.id, outcome));
        self.out.send(outcome.map_or(Outgoing::Cut, frame)).ok();
    }

    /// None if a fault has the socket cut instead.
    async fn answer(&self, tag: &str, payload: &Value, scopes: &[String]) -> Option<Outcome> {
        let protocol = self.shared.read(|world| world.protocol);
        let Some(method) = method(protocol, tag) else {
            return Some(Err(Cause::Die(format!("Unknown request tag: {tag}"))));
        };
        if !payload.is_object() {
            return Some(Err(Cause::Die("Expected object".into())));
        }
        let scope = match method {
            Method::Read(_) | Method::Subscribe | Method::SubscribeSetUp | Method::Lifecycle => READ,
            Method::Dispatch | Method::Launch | Method::Project | Method::CancelSetUp => OPERATE,
            Method::Terminal(_) | Method::Attach => OPERATE_TERMINALS,
            Method::Terminals => protocol.pick(OPERATE_TERMINALS, READ_TERMINALS),
        };
        let about_a_project = payload["type"].as_str().is_some_and(|kind| kind.starts_with("project."));
        if !scopes.iter().any(|granted| granted == scope) {
            return Some(Err(errors::missing_scope(scope)));
        }
        let fields = Fields(payload);
        let outcome = match method {
            Method::Read(read) => return Some(self.shared.read(|world| read(world, fields))),
            Method::Subscribe => return Some(self.subscribe(fields).await),
            Method::SubscribeSetUp => return Some(self.subscribe_set_up(fields).await),
            Method::Lifecycle => return Some(self.lifecycle().await),
            Method::Terminals => return Some(self.terminals().await),
            Method::Attach => return Some(self.attach(fields).await),
            _ if self.use_fault(|faults| &mut faults.commands_to_drop) => return None,
            _ if self.use_fault(|faults| &mut faults.commands_to_lock_out) => Err(Cause::Fail(json!({
                "message": "database is locked", "cause": {"message": "Failed to dispatch orchestration command"},
            }))),
            Method::Terminal(change) => self.shared.write(|world| change(world, fields)),
            Method::Project => self.shared.write(|world| world.change_project(fields)),
            Method::Dispatch if about_a_project && protocol != Two => {
                self.shared.write(|world| world.change_project(fields))
            }
            Method::Dispatch => self.dispatch(fields).await,
            Method::CancelSetUp => fields
                .name("threadId")
                .map(|id| json!({"cancelled": self.shared.write(|world| world.cancel_set_up(&id))})),
            Method::Launch => self.shared.write(|world| launch(world, fields)),
        };
        (!self.use_fault(|faults| &mut faults.receipts_to_drop)).then_some(outcome)
    }

    fn use_fault(&self, count: fn(&mut Faults) -> &mut usize) -> bool {
        self.shared.write(|world| {
            let left = count(&mut world.faults);
            std::mem::replace(left, left.saturating_sub(1)) > 0
        })
    }

    async fn dispatch(&self, fields: Fields<'_>) -> Outcome {
        let mut dispatch = Dispatch::parse(self.shared.read(|world| world.protocol), fields)?;
        if matches!(dispatch.command, Command::Message(_))
            && self.use_fault(|faults| &mut faults.messages_to_refuse)
        {
            return Err(Cause::Fail(json!({"message": "Failed to dispatch orchestration command"})));
        }
        if let (Some(thread), Command::Message(message)) = (dispatch.new_thread.take(), &dispatch.command) {
            self.shared.write(|world| world.bootstrap_thread(*thread, message))?;
        }
        let thread = self.shared.read(|world| world.position(&dispatch.thread));
        let sequence = match thread.zip(dispatch.worktree.take()) {
            // A task of its own, since T3 goes on with a worktree when the socket closes.
            Some((thread, worktree)) => {
                let setting_up = tokio::spawn(set_up(self.shared.clone(), thread, worktree, dispatch));
                match setting_up.await.expect("the set-up does not panic") {
                    // A cancelled launch gets no answer at all.
                    Err(Cause::Interrupt) => std::future::pending().await,
                    outcome => outcome?,
                }
            }
            None => self.shared.write(|world| record(world, dispatch))?,
        };
        Ok(json!({"sequence": sequence}))
    }
}

/// Protocol 1: makes the worktree, runs the set-up script, and then asks for the turn.
async fn set_up(
    shared: Arc<Shared>,
    thread: usize,
    worktree: Worktree,
    dispatch: Dispatch,
) -> Result<u64, Cause> {
    let project = shared.read(|world| world.threads[thread].project.clone());
    let is_cancelled = |world: &World| world.threads[thread].set_up == Some(SetUp::Cancelled);
    if shared.write(|world| world.begin_set_up(thread, &worktree)) {
        pause(BEAT + shared.read(|world| world.faults.start_delay)).await;
        shared.until(|world| is_cancelled(world) || !world.faults.held_checkouts.contains(&project)).await;
        shared.write(|world| world.continue_set_up(thread, Some(worktree)))?;
        shared.until(|world| is_cancelled(world) || !world.faults.held_set_ups.contains(&project)).await;
    }
    shared.write(|world| {
        world.continue_set_up(thread, None)?;
        world.threads[thread].set_up = Some(SetUp::Done);
        record(world, dispatch)
    })
}
