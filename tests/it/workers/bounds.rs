//! Bytes and connections are bounded, as counts are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ackline::{Context, Handler, Handlers, NewJob};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::support::web::Web;
use crate::support::{QUEUE, Rig, STREAM, assert_has, until, within};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn large_payloads_right_after_small_ones_are_taken_a_few_at_a_time() {
    let rig = Rig::start().await;
    rig.xadd_numbered(500).await;
    rig.xadd_all((0..50).map(|_| vec![("payload", "x".repeat(MIB))])).await;
    let (gate, started) = (Arc::new(tokio::sync::Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let handler = Handler::raw({
        let shared = (gate.clone(), started.clone());
        move |context: Context| {
            let (gate, started) = shared.clone();
            async move {
                if context.payload().len() == MIB {
                    started.fetch_add(1, SeqCst);
                    drop(gate.acquire().await);
                }
                Ok(Vec::new())
            }
        }
    });
    rig.embed(Handlers::new().catch_all(handler), |worker| {
        worker.concurrency(40).payload_memory(4 * MIB)
    });
    until("four to run, and the others to wait", async || {
        started.load(SeqCst) == 4 && rig.counts().await.running == 4
    })
    .await;
    gate.close();
    rig.audit_first_attempts().await;
    assert_eq!(started.load(SeqCst), 50);
}

#[tokio::test]
async fn large_outputs_make_way_at_maxmemory_and_their_outcomes_say_so() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "8mb"]).await;
    rig.xadd_numbered(100).await;
    let large = Handler::raw(async |_| Ok(vec![b'x'; 200_000]));
    rig.embed(Handlers::new().catch_all(large), |worker| worker);
    let outcomes = rig.audit_first_attempts().await;
    let (dropped, kept): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|outcome| outcome["output"].is_null());
    assert!(kept.len() < 50, "{} outputs were kept", kept.len());
    assert!(dropped.iter().all(|outcome| outcome["output_dropped"] == true));
    assert!(rig.total("outputs_dropped").await >= dropped.len() as u64);
    until("Redis to accept jobs", async || {
        rig.client.enqueue(QUEUE, NewJob::raw("1")).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn idle_http_connections_are_closed_and_never_shut_out_a_probe() {
    let rig = Rig::start().await;
    let serve = Web::serve(&rig, "").await;
    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(TcpStream::connect(serve.url.trim_start_matches("http://")).await.unwrap());
    }
    assert_eq!(serve.get("/healthz").await.0, 200);
    let is_open = |socket: &&TcpStream| socket.try_read(&mut [0]).is_err();
    until("the oldest to be closed", async || idle.iter().filter(is_open).count() <= 256).await;
    for socket in &mut idle {
        within("it to be closed", socket.read_to_end(&mut Vec::new())).await.unwrap();
    }
}

#[tokio::test]
async fn the_page_of_a_huge_dead_job_reads_only_its_start() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", &"é".repeat(10_000_000))]).await;
    let worker = rig.worker("", "true");
    rig.death(&id).await;
    worker.terminate().await;
    let serve = Web::serve(&rig, "").await;
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    let page = serve.get(&format!("/job?queue=q&id={id}")).await.1;
    assert_has(&page, "20,000,000 bytes");
    assert_has(&page, "éééé…");
    assert_eq!(serve.get("/dead?queue=q").await.0, 200);
    let sent = rig.statistic("total_net_output_bytes:").await;
    assert!(sent < 5_000_000, "Redis sent {sent} bytes");
}

#[tokio::test]
async fn an_entry_of_very_many_fields_is_dead_without_being_sent_to_the_worker() {
    let rig = Rig::start().await;
    let fields = |id: &str, count, size| {
        let names = (0..count).map(move |number| (format!("{number:0size$}"), "1".to_owned()));
        Vec::from_iter(names.chain([("id".to_owned(), id.to_owned())]))
    };
    for job in [fields("many", 85_000, 250), fields("long", 3, 500)] {
        rig.redis::<()>(("XADD", STREAM, "*", job)).await;
    }
    let healthy = rig.xadd(&[("payload", "1")]).await;
    let _worker = rig.worker("--max-payload 1KiB", "cat");
    assert_has(rig.death("many").await, "the entry has 85001 fields");
    assert_has(rig.death("long").await, "the fields other than payload: 1509 bytes");
    rig.success(&healthy, 1).await;
}
