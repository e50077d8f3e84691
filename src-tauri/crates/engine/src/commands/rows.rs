//! A thread in each of the shapes that commands give.

use t3threads_api::{
    Time,
    commands::{CompactThread, DetailedThread, OverviewRow, Shape, Thread},
    model::Status,
};

use crate::{
    lookup::reference,
    machine::{entry::Entry, mirror::Mirror},
    status::{self, Clock},
};

pub fn overview(machine: &str, mirror: &Mirror, entry: &Entry) -> OverviewRow {
    let row = &entry.row;
    OverviewRow {
        reference: reference(machine, &row.id),
        title: row.title.clone(),
        project: mirror.project_title(row),
        branch: row.branch.clone(),
        status: entry.state.status,
        updated_at: row.updated_at,
        attention: entry.state.shown(),
    }
}

pub fn thread(machine: &str, mirror: &Mirror, entry: &Entry, details: bool) -> Thread {
    if details {
        Shape::Detailed(Box::new(detailed(machine, entry)))
    } else {
        Shape::Compact(compact(machine, mirror, entry))
    }
}

pub fn compact(machine: &str, mirror: &Mirror, entry: &Entry) -> CompactThread {
    let row = &entry.row;
    let status = entry.state.status;
    CompactThread {
        reference: reference(machine, &row.id),
        title: row.title.clone(),
        project: mirror.project_title(row),
        status,
        updated_at: row.updated_at,
        attention: entry.state.shown(),
        waiting_on: if status == Status::Waiting { waiting_on(mirror, entry) } else { Vec::new() },
        branch: row.branch.clone(),
        worktree_path: row.worktree_path.clone(),
        no_longer_in_t3: entry.lost_at.is_some(),
        archived_at: row.archived_at,
        settled_at: row.settled_at,
        snoozed_until: row.snoozed_until.filter(|_| status::is_snoozed(row, &mut Clock::at(Time::now()))),
        has_pending_approvals: row.has_pending_approvals,
        has_pending_user_input: row.has_pending_user_input,
        has_actionable_proposed_plan: row.has_actionable_proposed_plan,
        background_liveness: row.background_liveness.clone(),
        error: entry.problem(),
    }
}

fn waiting_on(mirror: &Mirror, entry: &Entry) -> Vec<String> {
    let mut causes = mirror.wakers.get(&entry.row.id).cloned().unwrap_or_default();
    if causes.is_empty() || entry.row.background_liveness.is_some() {
        causes.push("background work".into());
    }
    causes
}

fn detailed(machine: &str, entry: &Entry) -> DetailedThread {
    let row = t3threads_t3::Thread::clone(&entry.row);
    DetailedThread {
        reference: reference(machine, &row.id),
        id: row.id,
        project_id: row.project_id,
        title: row.title,
        updated_at: row.updated_at,
        no_longer_in_t3: entry.lost_at.is_some(),
        archived_at: row.archived_at,
        settled_at: row.settled_at,
        has_pending_approvals: row.has_pending_approvals,
        has_pending_user_input: row.has_pending_user_input,
        has_actionable_proposed_plan: row.has_actionable_proposed_plan,
        background_liveness: row.background_liveness,
        model_selection: serde_json::json!(row.model_selection),
        runtime_mode: row.runtime_mode,
        interaction_mode: row.interaction_mode,
        branch: row.branch,
        worktree_path: row.worktree_path,
        latest_turn: row.latest_turn,
        session: row.session,
    }
}
