//! Choosing a protocol, and decoding the parts that both protocols share.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use t3threads_api::{
    Code, Error, Result,
    model::{ChangedFile, Choice, Message, Question},
    text,
};

use crate::{
    Checkpoint, Model, Project, ShellChange, ShellItem, Thread, Unrecognised,
    json::{self, Fields, Rows},
    v1, v2,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    One = 1,
    Two = 2,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot<'a> {
    schema_version: Option<&'a RawValue>,
    snapshot_sequence: u64,
    #[serde(borrow)]
    projects: Rows<'a>,
    threads: Vec<&'a RawValue>,
}

impl Protocol {
    pub(crate) fn announced(descriptor: &Value) -> Result<Self> {
        match &descriptor["orchestrationProtocolVersion"] {
            version if version.is_null() || version == 1 => Ok(Self::One),
            version if version == 2 => Ok(Self::Two),
            version => {
                let version = text::one_line(&version.to_string(), 40);
                let message =
                    format!("This T3 speaks protocol {version}; t3threads knows 1 and 2. Update t3threads.");
                Err(Error::new(Code::UnsupportedServer, message))
            }
        }
    }

    pub fn thread(self, row: &Value) -> Option<Thread> {
        let Some(id) = row.text("id").filter(|id| !id.is_empty()) else {
            tracing::warn!("skipped a thread row with no id");
            return None;
        };
        let (created_at, updated_at) = (row.time("createdAt"), row.time("updatedAt"));
        let updated_at = updated_at.or(created_at).unwrap_or_default();
        let shared = Thread {
            id,
            project_id: row.text("projectId").unwrap_or_default(),
            title: row.text("title").unwrap_or_default(),
            model_selection: model(&row["modelSelection"]),
            runtime_mode: row.text("runtimeMode"),
            interaction_mode: row.text("interactionMode"),
            branch: row.text("branch"),
            worktree_path: row.text("worktreePath").filter(|path| path != v1::NO_WORKTREE_YET),
            created_at: created_at.unwrap_or(updated_at),
            updated_at,
            archived_at: row.time("archivedAt"),
            settled_at: match row.str("settledOverride") {
                Some("active") => None,
                Some("settled") => row.time("settledAt").or(Some(updated_at)),
                _ => row.time("settledAt"),
            },
            snoozed_at: row.time("snoozedAt"),
            snoozed_until: row.time("snoozedUntil"),
            pinned_at: row.time("pinnedAt"),
            visited_at: row.time("lastVisitedAt"),
            latest_user_message_at: row.time("latestUserMessageAt"),
            has_actionable_proposed_plan: row.flag("hasActionableProposedPlan"),
            pull_requests: v2::pull_requests(row),
            ..Thread::default()
        };
        Some(match self {
            Self::One => v1::thread(row, shared),
            Self::Two => v2::thread(row, shared),
        })
    }

    /// Decodes one value of the shell stream. Gives nothing for one that cannot be read.
    pub fn shell_item(self, text: &str) -> Result<Option<ShellItem>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Outline<'a> {
            kind: String,
            #[serde(borrow)]
            snapshot: Option<&'a RawValue>,
            resolved_repository_identity_roots: Option<&'a RawValue>,
        }
        let Ok(outline) = serde_json::from_str::<Outline>(text) else { return Ok(None) };
        match (&*outline.kind, outline.snapshot) {
            ("snapshot", Some(snapshot)) if outline.resolved_repository_identity_roots.is_some() => {
                let projects =
                    json::value(snapshot.get()).list("projects").iter().filter_map(project).collect();
                Ok(Some(ShellItem::Repositories(projects)))
            }
            ("snapshot", snapshot) => {
                let (sequence, projects, threads) = self.snapshot(snapshot.map_or("", RawValue::get))?;
                Ok(Some(ShellItem::Snapshot { sequence, projects, threads }))
            }
            ("synchronized", _) => Ok(Some(ShellItem::Synchronized)),
            (kind, _) => Ok(self.shell_change(kind, &json::value(text))),
        }
    }

    fn shell_change(self, kind: &str, item: &Value) -> Option<ShellItem> {
        let row = &item["thread"];
        let change = match kind {
            "thread-upserted" | "thread.updated"
                if item["location"] == "archive" || !row["deletedAt"].is_null() =>
            {
                ShellChange::ThreadGone(row.text("id")?)
            }
            "thread-upserted" | "thread.updated" => ShellChange::Thread(Box::new(self.thread(row)?)),
            "thread-removed" | "thread.removed" => ShellChange::ThreadGone(item.text("threadId")?),
            "project-upserted" | "project.updated" => ShellChange::Project(project(&item["project"])?),
            "project-removed" | "project.removed" => ShellChange::ProjectGone(item.text("projectId")?),
            unknown => {
                let event = Unrecognised::event(unknown);
                return Some(ShellItem::Unknown { event, sequence: item["sequence"].as_u64() });
            }
        };
        Some(ShellItem::Change { sequence: item["sequence"].as_u64()?, change })
    }

    pub(crate) fn snapshot(self, text: &str) -> Result<(u64, Vec<Project>, Vec<Thread>)> {
        let snapshot: Snapshot = json::outline(text, "its list of threads")?;
        // Read as protocol 1, these rows would all look idle.
        if self == Self::One && snapshot.schema_version.is_some_and(|version| version.get() == "2") {
            let message = "This T3 is a pre-release that speaks protocol 2 without announcing it. Update T3.";
            return Err(Error::new(Code::UnsupportedServer, message));
        }
        let projects = json::values(snapshot.projects).filter_map(|row| project(&row)).collect();
        let threads = json::values(Some(snapshot.threads)).filter_map(|row| self.thread(&row)).collect();
        Ok((snapshot.snapshot_sequence, projects, threads))
    }
}

pub(crate) fn model(selection: &Value) -> Option<Model> {
    Some(Model {
        instance_id: selection.text("instanceId")?,
        model: selection.text("model")?,
        options: selection.get("options").filter(|options| !options.is_null()).map(json::kept).map(Box::new),
    })
}

fn project(row: &Value) -> Option<Project> {
    Some(Project {
        id: row.text("id")?,
        title: row.text("title").unwrap_or_default(),
        workspace_root: row.text("workspaceRoot").unwrap_or_default(),
        record: json::kept(row),
    })
}

/// The fields that a message has in both protocols.
pub(crate) fn message_body(row: &Value) -> Message {
    Message {
        text: row.text("text").unwrap_or_default(),
        attachments: row.list("attachments").iter().map(json::kept).collect(),
        streaming: row.flag("streaming"),
        updated_at: row.time("updatedAt").unwrap_or_default(),
        ..Message::default()
    }
}

pub(crate) fn questions(request: &Value) -> Vec<Question> {
    let choice = |option: &Value| {
        Some(Choice {
            label: option.text("label")?,
            description: option.text("description"),
            value: option.text("value"),
        })
    };
    let question = |row: &Value| {
        Some(Question {
            id: row.text("id")?,
            question: row.text("question").or(row.text("header")).unwrap_or_default(),
            options: row.list("options").iter().filter_map(choice).collect(),
            multi_select: row.flag("multiSelect"),
            optional: row["required"] == false,
            options_only: row["allowCustomAnswer"] == false && !row.list("options").is_empty(),
        })
    };
    request.list("questions").iter().filter_map(question).collect()
}

/// The decisions that an approval lists. Most list none.
pub(crate) fn decisions(request: &Value) -> Vec<String> {
    request.list("options").iter().filter_map(|option| option.text("decision")).collect()
}

/// Gives nothing for a checkpoint that was rolled back or changed no file.
pub(crate) fn checkpoint(row: &Value, turn_key: &str) -> Option<Checkpoint> {
    let file = |file: &Value| {
        let count = |key: &str| file[key].as_u64().unwrap_or(0);
        Some(ChangedFile {
            path: crate::overlap::unescape(file.str("path")?),
            additions: count("additions"),
            deletions: count("deletions"),
        })
    };
    let files: Vec<_> = row.list("files").iter().filter_map(file).collect();
    let cut_short = row["filesTotal"]["count"].as_u64().is_some_and(|total| total > files.len() as u64);
    let turn = row[turn_key].as_u64()?;
    (row["status"] != "stale" && !files.is_empty()).then_some(Checkpoint { turn, files, cut_short })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn item(protocol: Protocol, item: Value) -> Result<Option<ShellItem>> {
        protocol.shell_item(&item.to_string())
    }

    #[test]
    fn only_the_descriptor_field_chooses_the_protocol() {
        let announced = |descriptor| Protocol::announced(&descriptor).map_err(|error| error.code);
        assert_eq!(announced(json!({"serverVersion": "9.0.0"})), Ok(Protocol::One));
        assert_eq!(
            announced(json!({"serverVersion": "0.0.1", "orchestrationProtocolVersion": 2})),
            Ok(Protocol::Two)
        );
        assert_eq!(announced(json!({"orchestrationProtocolVersion": 3})), Err(Code::UnsupportedServer));
    }

    #[test]
    fn bad_rows_and_fields_do_not_lose_the_rest() {
        let rows = json!([7, {"title": "no id"}, {"id": "a", "title": {}, "updatedAt": "soon", "session": 3}, {"id": "b"}]);
        for protocol in [Protocol::One, Protocol::Two] {
            let snapshot = json!({"kind": "snapshot", "snapshot": {"snapshotSequence": 4, "threads": rows}});
            let Ok(Some(ShellItem::Snapshot { threads, .. })) = item(protocol, snapshot) else { panic!() };
            assert_eq!(threads.iter().map(|thread| &*thread.id).collect::<Vec<_>>(), ["a", "b"]);
            let unknown =
                ShellItem::Unknown { event: Unrecognised::event("thread.sparkled"), sequence: Some(5) };
            assert_eq!(item(protocol, json!({"kind": "thread.sparkled", "sequence": 5})), Ok(Some(unknown)));
        }
    }

    #[test]
    fn a_metadata_refresh_is_not_an_empty_shell() {
        let snapshot = json!({"snapshotSequence": 9, "projects": [], "threads": []});
        let refresh =
            json!({"kind": "snapshot", "snapshot": snapshot, "resolvedRepositoryIdentityRoots": []});
        assert_eq!(item(Protocol::Two, refresh), Ok(Some(ShellItem::Repositories(vec![]))));
    }

    #[test]
    fn a_snapshot_that_cannot_be_read_is_an_error_and_not_an_empty_shell() {
        let broken = json!({"kind": "snapshot", "snapshot": {"snapshotSequence": 9}});
        assert_eq!(item(Protocol::Two, broken).unwrap_err().code, Code::InvalidResponse);
        let unannounced = json!({"kind": "snapshot", "snapshot": {"schemaVersion": 2, "snapshotSequence": 9, "threads": []}});
        assert_eq!(item(Protocol::One, unannounced).unwrap_err().code, Code::UnsupportedServer);
    }
}
