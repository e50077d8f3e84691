//! The pages that `more` can still give. They are only in this process's memory.

use std::{collections::VecDeque, ops::Range, time::Duration};

use parking_lot::Mutex;
use t3threads_api::{Error, Result};
use tokio::time::{Instant, sleep_until};

/// Counted from the last use. The description of `more` names it too.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// In bytes, and small because every agent keeps a server running. The newest result is kept whatever its size.
const CAPACITY: usize = 2 << 20;

/// The one that was used last is at the back. MCP over HTTP has no session that could own them.
static KEPT: Mutex<VecDeque<Pages>> = Mutex::new(VecDeque::new());

/// The rest of one result.
pub struct Pages {
    /// Random, so that a cursor from an earlier process cannot lead into another result.
    id: String,
    /// One block, which the allocator can give back to the system as a whole.
    text: String,
    ranges: Vec<Range<usize>>,
    expires_at: Instant,
}

impl Pages {
    pub fn new() -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
        Self { id, text: String::new(), ranges: Vec::new(), expires_at: Instant::now() + LIFETIME }
    }

    pub fn count(&self) -> usize {
        self.ranges.len()
    }

    pub fn cursor(&self, index: usize) -> String {
        format!("{}-{index}", self.id)
    }

    pub fn push(&mut self, page: &str) {
        self.ranges.push(self.text.len()..self.text.len() + page.len());
        self.text.push_str(page);
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        Some(&self.text[self.ranges.get(index)?.clone()])
    }
}

pub fn keep(mut pages: Pages) {
    pages.text.shrink_to_fit();
    tokio::spawn(expire(pages.id.clone()));
    let mut kept = KEPT.lock();
    let mut total = pages.text.len() + kept.iter().map(|older| older.text.len()).sum::<usize>();
    while total > CAPACITY
        && let Some(oldest) = kept.pop_front()
    {
        total -= oldest.text.len();
    }
    kept.push_back(pages);
}

async fn expire(id: String) {
    let mut due = Some(Instant::now() + LIFETIME);
    while let Some(time) = due {
        sleep_until(time).await;
        let mut kept = KEPT.lock();
        kept.retain(|pages| pages.expires_at > Instant::now());
        due = kept.iter().find(|pages| pages.id == id).map(|pages| pages.expires_at);
    }
}

pub fn page(cursor: &str) -> Result<String> {
    let find = || {
        let (id, index) = cursor.split_once('-')?;
        let mut kept = KEPT.lock();
        let position = kept.iter().position(|pages| pages.id == id)?;
        let page = kept[position].get(index.parse().ok()?)?.to_owned();
        let pages = kept.remove(position)?;
        kept.push_back(Pages { expires_at: Instant::now() + LIFETIME, ..pages });
        Some(page)
    };
    find().ok_or_else(|| {
        Error::invalid(
            "That is not a cursor of `more`, or its result is no longer kept. If the first call only read, \
             make it again. Do not repeat a `start` or a `send`: `read` gives the thread's reply.",
        )
    })
}

#[tokio::test]
async fn the_result_that_was_used_longest_ago_makes_room() {
    let add = || {
        let mut pages = Pages::new();
        pages.push("first");
        pages.push(&" ".repeat(CAPACITY / 3));
        let cursor = pages.cursor(0);
        keep(pages);
        cursor
    };
    let (used, unused) = (add(), add());
    page(&used).unwrap();
    let newest = add();
    assert_eq!([used, unused, newest].map(|cursor| page(&cursor).is_ok()), [true, false, true]);
}
