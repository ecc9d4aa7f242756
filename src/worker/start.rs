//! What happens before the first job: waiting for Redis, and checking what it holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::control::Control;
use super::driver::{Driver, Links};
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::job::name::Queue;
use crate::store::Store;
use crate::upkeep::{Declarations, Recorder, RetryBackoff, ServiceRunner};

/// Figures are not worth delaying an exit for.
const LAST_REPORT: Duration = Duration::from_millis(200);

pub(super) async fn work(
    settings: Settings,
    control: Control,
    handlers_runtime: Handle,
) -> Result<()> {
    let end_at = settings.options.max_time.map(|time| Instant::now() + time);
    let mut orders = control.orders();
    let out_of_time = async {
        match end_at {
            Some(at) => tokio::time::sleep_until(at.into()).await,
            None => std::future::pending().await,
        }
    };
    let served: Vec<Queue> = settings.queues.iter().map(|(queue, _)| queue.clone()).collect();
    let declarations = Declarations {
        all: settings.declarations.clone(),
        has_all_schedules: settings.options.schedules.is_some(),
        served: served.clone().into(),
        ttl: settings.owner.lease,
    };
    // The connection that the worker starts on is the one that it can least do without.
    let exchanges = settings.store.dedicated_up_to(settings.max_reply());
    let start = RetryBackoff::wait_for_redis(async || {
        if !settings.options.allow_eviction {
            refuse_eviction(&exchanges, &served).await?;
        }
        let declarers = declarations.start(&exchanges).await?;
        register(&exchanges, &served).await.map(|()| declarers)
    });
    let declarers = tokio::select! {
        declarers = start => declarers?,
        _ = orders.wait_for(|orders| orders.drain) => return Ok(()),
        () = out_of_time => return Ok(()),
    };
    tracing::info!(
        worker = &*settings.owner.name,
        queues = served.iter().map(Queue::as_str).collect::<Vec<_>>().join(","),
        concurrency = settings.options.concurrency,
        redis = settings.store.address(),
        "worker started"
    );
    let (mut services, maintenance) = (ServiceRunner::default(), exchanges.dedicated_or_shared());
    for declarer in declarers {
        declarer.keep_in_force(&mut services, &maintenance);
    }
    let recorder = Recorder {
        store: maintenance.clone(),
        queues: served,
        release: settings.options.release.clone(),
        counter: settings.counter.clone(),
    };
    services.start(recorder.clone());
    let links = Links { exchanges, maintenance };
    let result = Driver::run(
        Arc::new(settings),
        (control, handlers_runtime),
        (links, &mut services),
        end_at,
    )
    .await;
    _ = tokio::time::timeout(LAST_REPORT, recorder.report()).await;
    tracing::info!("worker stopped");
    result
}

async fn refuse_eviction(store: &Store, queues: &[Queue]) -> Result<()> {
    store.check_server().await?;
    for queue in queues.iter().take(if store.is_cluster() { usize::MAX } else { 1 }) {
        // Managed servers may bar INFO.
        match store.server_of(queue).await {
            Ok(server) if server.evicts_jobs() => {
                return Err(Error::invalid(format!(
                    "the Redis of queue {queue} has maxmemory-policy {}, and would delete jobs when it is full. \
                     Set maxmemory-policy to noeviction, or give Ackline a Redis of its own. To accept losing jobs, pass --allow-eviction",
                    server.eviction_policy
                )));
            }
            Err(error) if error.is_transient() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

async fn register(store: &Store, queues: &[Queue]) -> Result<()> {
    for queue in queues {
        store.check_queue(queue).await?;
        store.register(queue).await?;
    }
    Ok(())
}
