//! The `terminal` commands.

use std::sync::Arc;

use serde_json::json;
use t3threads_api::{
    Code, Error, Result,
    caller::Kind,
    command::Handle,
    commands::{
        Terminal, TerminalChange, TerminalCreate, TerminalDestroy, TerminalEnding, TerminalList,
        TerminalRead, TerminalReceipt, TerminalResize, TerminalState, TerminalWait, TerminalWrite, Terminals,
    },
    input::Text,
};
use t3threads_t3::{Connection, TerminalHandle};

use super::{Call, unconfirmed};
use crate::{lookup::Found, work::courier};

/// In UTF-16 units.
const ID_LIMIT: usize = 128;

/// A thread, and the connection that reaches its terminals.
struct Owner {
    found: Found,
    connection: Arc<Connection>,
}

impl Call {
    async fn owner(&self, thread: &str, env: Option<&str>) -> Result<Owner> {
        let fleet = self.fleet().await?;
        let found = self.thread(&fleet, thread, env).await?;
        let live = found.reached.live()?;
        self.report("Signing in for terminals", 0, None);
        let connection = found.reached.link.terminals(&self.engine, &live).await?;
        *self.progress.lock() = None;
        Ok(Owner { found, connection })
    }

    /// T3 cannot tell a repeat from new typing, which would run a command twice.
    fn only_once(&self) -> Result<()> {
        let message = "The engine was replaced meanwhile. Read the terminal before you try again.";
        if self.repeat { Err(Error::new(Code::DispatchUnknown, message)) } else { Ok(()) }
    }
}

impl Owner {
    async fn list(&self) -> Result<Vec<Terminal>> {
        self.connection.terminals(&self.found.id).await
    }

    fn handle<'a>(&'a self, id: &'a str) -> TerminalHandle<'a> {
        self.connection.terminal(&self.found.id, id)
    }

    fn reference(&self) -> String {
        self.found.address().reference()
    }

    /// The terminal with this id, or else the only one.
    async fn pick(&self, id: Option<&Text>) -> Result<Terminal> {
        let (mut all, thread) = (self.list().await?, self.reference());
        let position = match id {
            Some(id) => all.iter().position(|terminal| terminal.terminal_id == **id),
            None => (all.len() == 1).then_some(0),
        };
        if let Some(position) = position {
            return Ok(all.swap_remove(position));
        }
        let ids = all.iter().map(|terminal| &*terminal.terminal_id).collect::<Vec<_>>().join(", ");
        Err(match id {
            _ if all.is_empty() => Error::new(
                Code::TerminalNotFound,
                format!("{thread} has no terminal. `t3threads terminal create` opens one."),
            ),
            Some(id) => Error::new(
                Code::TerminalNotFound,
                format!("{thread} has no terminal {:?}. It has {ids}.", &**id),
            ),
            None => Error::new(
                Code::AmbiguousTerminal,
                format!("{thread} has the terminals {ids}. Name one with --id."),
            ),
        })
    }

    fn state(&self, terminal: Terminal) -> TerminalState {
        let context = self.found.reached.context(&self.found.machine);
        TerminalState { context, reference: self.reference(), terminal, timed_out: false }
    }

    fn receipt(&self, terminal_id: String, status: &str) -> TerminalReceipt {
        let context = self.found.reached.context(&self.found.machine);
        TerminalReceipt { context, reference: self.reference(), terminal_id, status: status.into() }
    }
}

/// T3 accepts input for a shell that is gone, and drops it.
fn running(terminal: Terminal) -> Result<Terminal> {
    if terminal.has_exited() {
        let message =
            format!("The shell of {} is not running. Create another terminal.", terminal.terminal_id);
        return Err(Error::new(Code::TerminalExited, message));
    }
    Ok(terminal)
}

impl Handle<TerminalList> for Call {
    async fn handle(&self, input: TerminalList) -> Result<Terminals> {
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let context = owner.found.reached.context(&owner.found.machine);
        Ok(Terminals { context, reference: owner.reference(), terminals: owner.list().await? })
    }
}

impl Handle<TerminalCreate> for Call {
    async fn handle(&self, input: TerminalCreate) -> Result<TerminalState> {
        self.only_once()?;
        if input.id.as_ref().is_some_and(|id| id.encode_utf16().count() > ID_LIMIT) {
            return Err(Error::invalid(format!("A terminal's id has at most {ID_LIMIT} characters.")));
        }
        let command =
            input.command.map(|command| TerminalWrite::typeable(command.into_bytes())).transpose()?;
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        // The thread's worktree may have been made a moment ago.
        owner.found.confirm().await?;
        let row = owner.found.row()?;
        if row.archived_at.is_some() {
            return Err(courier::archived(&owner.found.address()));
        }
        let project = super::projects::project(&owner.found.machine, &row.project_id)?;

        // Two commands at once must not choose the same id.
        let choosing = owner.found.reached.link.naming_a_terminal.lock().await;
        let existing = owner.list().await?;
        let is_free = |id: &String| existing.iter().all(|terminal| terminal.terminal_id != *id);
        let id = match &input.id {
            Some(id) => Some(id.to_string()).filter(is_free),
            None => (1..).map(|number| format!("term-{number}")).find(is_free),
        };
        let id = id
            .ok_or_else(|| Error::invalid("That terminal exists. Choose another id, or destroy it first."))?;
        let handle = owner.handle(&id);
        let opened = handle.open(&project.workspace_root, row.worktree_path.as_deref()).await;
        drop(choosing);
        let terminal = running(opened.map_err(unconfirmed)?)?;
        if let Some(command) = command {
            handle.write(&format!("{command}\r")).await.map_err(unconfirmed)?;
        }
        Ok(owner.state(Terminal { history: None, ..terminal }))
    }
}

impl Handle<TerminalRead> for Call {
    async fn handle(&self, input: TerminalRead) -> Result<TerminalState> {
        if input.from_sequence.is_some() && !input.follow {
            return Err(Error::invalid("`fromSequence` goes with `follow`."));
        }
        if input.follow && self.caller.kind == Kind::Mcp {
            return Err(Error::invalid("A tool cannot follow a terminal. Wait for it, or read it again."));
        }
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let mut terminal = owner.pick(input.id.as_ref()).await?;
        let (mut event, mut events) = owner.handle(&terminal.terminal_id).attach().await?;
        let TerminalChange::Snapshot { snapshot } = &mut event.change else {
            return Err(Error::new(
                Code::InvalidResponse,
                "T3 sent no snapshot of the terminal. Update t3threads.",
            ));
        };
        snapshot.history.take_if(|_| !input.history);
        snapshot.has_running_subprocess = terminal.has_running_subprocess;
        if !input.follow {
            return Ok(owner.state(snapshot.clone()));
        }
        let first = input.from_sequence.map_or(0, |first| first.0);
        loop {
            terminal.apply(&event);
            if event.sequence.is_none_or(|sequence| sequence >= first) {
                self.emit(json!(event)).await;
            }
            if terminal.has_exited() || terminal.is_closed() {
                return Ok(owner.state(terminal));
            }
            event = events.next().await?;
        }
    }
}

impl Handle<TerminalWait> for Call {
    async fn handle(&self, input: TerminalWait) -> Result<TerminalState> {
        let deadline = self.deadline(input.timeout_seconds);
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let mut terminal = owner.pick(input.id.as_ref()).await?;
        let (snapshot, mut events) = owner.handle(&terminal.terminal_id).attach().await?;
        terminal.apply(&snapshot);
        self.report("Waiting for the terminal", 0, None);
        while !terminal.is_closed() && (input.ending == TerminalEnding::Closed || !terminal.has_exited()) {
            let Ok(event) = tokio::time::timeout_at(deadline, events.next()).await else {
                return Ok(TerminalState { timed_out: true, ..owner.state(terminal) });
            };
            terminal.apply(&event?);
        }
        if terminal.is_closed() && input.ending == TerminalEnding::Exited {
            let message = format!("{} was closed before its shell exited.", terminal.terminal_id);
            return Err(Error::new(Code::TerminalNotFound, message));
        }
        Ok(owner.state(terminal))
    }
}

impl Handle<TerminalWrite> for Call {
    async fn handle(&self, input: TerminalWrite) -> Result<TerminalReceipt> {
        self.only_once()?;
        let data = input.data()?;
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let check = async { running(owner.pick(input.id.as_ref()).await?).map(|found| found.terminal_id) };
        let (id, written) = match &input.id {
            // Someone may be waiting for the echo of a key, so the write goes right behind the check.
            Some(id) => {
                let handle = owner.handle(id);
                let (id, written) = tokio::join!(biased; check, handle.write(&data));
                (
                    id.or_else(|error| match error.code {
                        Code::TerminalNotFound | Code::TerminalExited => Err(error),
                        _ => Ok(handle.id.to_owned()),
                    })?,
                    written,
                )
            }
            None => {
                let id = check.await?;
                let written = owner.handle(&id).write(&data).await;
                (id, written)
            }
        };
        written.map_err(unconfirmed)?;
        Ok(owner.receipt(id, "written"))
    }
}

impl Handle<TerminalResize> for Call {
    async fn handle(&self, input: TerminalResize) -> Result<TerminalReceipt> {
        let (cols, rows) = (input.cols.0, input.rows.0);
        if cols > TerminalResize::COLS || rows > TerminalResize::ROWS {
            let (cols, rows) = (TerminalResize::COLS, TerminalResize::ROWS);
            return Err(Error::invalid(format!("T3 allows at most {cols} columns and {rows} rows.")));
        }
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let id = running(owner.pick(input.id.as_ref()).await?)?.terminal_id;
        owner.handle(&id).resize(cols, rows).await?;
        Ok(owner.receipt(id, "resized"))
    }
}

impl Handle<TerminalDestroy> for Call {
    async fn handle(&self, input: TerminalDestroy) -> Result<TerminalReceipt> {
        let owner = self.owner(&input.thread, input.env.as_deref()).await?;
        let Terminal { terminal_id: id, label, .. } = owner.pick(input.id.as_ref()).await?;
        if !input.yes {
            let what = format!("the terminal {id} ({label}) and its history");
            return Err(super::confirmation(&what, json!({"thread": owner.reference(), "id": id})));
        }
        owner.handle(&id).destroy().await.map_err(unconfirmed)?;
        Ok(owner.receipt(id, "destroyed"))
    }
}
