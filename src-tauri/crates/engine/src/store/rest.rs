//! Gives memory back once a spell of work is over. The engine rests for most of the day.

use std::{sync::Arc, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use super::Store;

const INTERVAL: Duration = Duration::from_secs(5);
/// The processor time that counts as work. The whole process is measured, so a window's counts too.
const WORK: Duration = Duration::from_millis(25);
const SHRINK: &str = "PRAGMA shrink_memory";

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

impl Store {
    pub async fn rest_after_work(self: Arc<Self>) {
        let mut rested_at = Duration::ZERO;
        loop {
            let before = processor_time();
            tokio::time::sleep(INTERVAL).await;
            if before - rested_at > WORK && processor_time() - before < WORK {
                self.idle_readers.lock().truncate(1);
                self.idle_readers.lock().iter().for_each(|db| drop(db.execute_batch(SHRINK)));
                let _ = self.write(|db| db.execute_batch(SHRINK)).await;
                crate::return_free_memory();
                rested_at = processor_time();
            }
        }
    }
}
