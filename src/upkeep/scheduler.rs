//! Fires the schedules that Redis holds for some queues, whoever declared them.

use std::time::Duration;

use super::{LONGEST_TICK, Trouble};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::schedule::Fired;

pub(crate) async fn fire_schedules(store: Store, queues: tokio::sync::watch::Receiver<Vec<Queue>>) {
    let mut trouble = Trouble::new("fire schedules");
    loop {
        // One queue that fails must not keep the others from their ticks.
        let mut soonest = Ok(LONGEST_TICK);
        let current = queues.borrow().clone();
        for queue in &current {
            let wait = fire_due(&store, queue).await;
            soonest = soonest.and_then(|soonest| Ok(soonest.min(wait?)));
        }
        tokio::time::sleep(trouble.after(soonest)).await;
    }
}

/// Gives how long to wait before looking again.
async fn fire_due(store: &Store, queue: &Queue) -> Result<Duration> {
    let Some(tick) = store.next_tick(queue).await? else { return Ok(LONGEST_TICK) };
    let early_by = tick.saturating_sub(store.now(queue).await?);
    if early_by > 0 {
        return Ok(Duration::from_millis(early_by));
    }
    let (now, due) = store.schedules(queue, true).await?;
    for stored in &due {
        let schedule = stored.plan.name.as_str();
        match store.fire(stored, now).await? {
            Fired::Added => tracing::info!(%queue, schedule, "a schedule added its job"),
            Fired::Skipped => {
                tracing::warn!(%queue, schedule, "a schedule skipped a tick, because its last job is unfinished")
            }
            Fired::Stale => {}
        }
    }
    // Never zero: a schedule that this version cannot read stays due.
    Ok(Duration::from_millis(50))
}
