//! What happens before the first job: waiting for Redis, and checking what it holds.

use std::collections::BTreeSet;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::control::Control;
use super::engine::Engine;
use super::settings::Settings;
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::upkeep::{Declarer, Trouble, fire_schedules};

pub(super) async fn work(
    settings: Settings,
    control: Control,
    handlers_runtime: Handle,
) -> Result<()> {
    let end_at = settings.options.max_time.map(|time| Instant::now() + time);
    let mut orders = control.orders();
    let out_of_time = async {
        match end_at {
            Some(at) => tokio::time::sleep_until(at).await,
            None => std::future::pending().await,
        }
    };
    let served: Vec<Queue> = settings.queues.iter().map(|(queue, _)| queue.clone()).collect();
    let mut declarer = Declarer::new(
        &settings.store,
        settings.declarations.clone(),
        served.clone(),
        settings.owner.lease,
    );
    let link = settings.store.dedicated();
    let start = Trouble::wait_for_redis(async || prepare(&link, &settings, &mut declarer).await);
    let memory_full = tokio::select! {
        prepared = start => prepared?,
        _ = orders.wait_for(|orders| orders.drain) => return Ok(()),
        () = out_of_time => return Ok(()),
    };
    drop(link);
    let queues: Vec<&str> = settings.queues.iter().map(|(queue, _)| queue.as_str()).collect();
    tracing::info!(
        worker = &*settings.owner.name,
        queues = queues.join(","),
        concurrency = settings.options.concurrency,
        redis = settings.store.address(),
        "worker started"
    );
    let scheduled =
        declarer.declarations.iter().filter(|declaration| declaration.schedules.is_some());
    let watched: BTreeSet<Queue> =
        scheduled.map(|declaration| declaration.queue.clone()).chain(served).collect();
    tokio::spawn(fire_schedules(
        settings.store.dedicated(),
        tokio::sync::watch::channel(watched.into_iter().collect()).1,
    ));
    tokio::spawn(declarer.run());
    let result = Engine::run(settings, control, handlers_runtime, end_at, memory_full).await;
    tracing::info!("worker stopped");
    result
}

/// Gives whether Redis is over `maxmemory`.
async fn prepare(store: &Store, settings: &Settings, declarer: &mut Declarer) -> Result<bool> {
    declarer.start(settings.options.schedules.is_some()).await?;
    let mut memory_full = false;
    for (queue, _) in &settings.queues {
        store.check_queue(queue).await?;
        store.register(queue).await?;
        memory_full |= store.is_memory_full(queue).await?;
    }
    Ok(memory_full)
}
