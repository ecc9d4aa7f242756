//! The backlog and the lag, wherever an operator looks.

use super::{insert, installed, relay};
use crate::support::web::Web;
use crate::support::{Rig, STREAM, assert_has, until};

#[tokio::test]
async fn a_stuck_outbox_shows_in_the_metrics_the_dashboard_and_the_doctor() {
    let rig = Rig::start().await;
    let database = installed(&rig, "sqlite").await;
    rig.redis::<()>(&["SET", &format!("{STREAM}:receipts"), "not a hash"]).await;
    database.execute(&insert("1", "").repeat(3)).await;
    database.execute("UPDATE ackline_outbox SET created_at = datetime('now', '-1 hour')").await;
    let own = Web::of(relay(&rig, &database.url(), "--name <b>shop --listen 127.0.0.1:0")).await;
    let serve = Web::serve(&rig, "").await;
    for web in [&own, &serve] {
        web.wait_metric(r#"ackline_outbox_backlog{outbox="<b>shop"}"#, 3.0).await;
        web.wait_metric(r#"ackline_outbox_failing{outbox="<b>shop"}"#, 1.0).await;
        assert!(
            web.metric(r#"ackline_outbox_lag_seconds{outbox="<b>shop"}"#).await >= Some(3600.0)
        );
    }
    own.wait_status("/readyz", 200).await;
    assert_has(serve.get("/").await.1, "The outbox &lt;b&gt;shop cannot be relayed");
    assert_has(rig.run("doctor").await.stdout, "shop cannot be relayed: queue q");
    assert_eq!(rig.run("outbox list --json").await.json()["items"][0]["backlog"], 3);

    rig.redis::<()>(&["DEL", &format!("{STREAM}:receipts")]).await;
    until("a sound report", async || {
        rig.run("doctor").await.stdout.contains("with a backlog of 0")
    })
    .await;
    own.process.terminate().await;
    let report: String = rig.redis(&["HGET", "ackline:outboxes", "<b>shop"]).await;
    let backdated =
        format!("{} {}", rig.now().await - 3_600_000, report.split_once(' ').unwrap().1);
    rig.redis::<()>(&["HSET", "ackline:outboxes", "<b>shop", &backdated]).await;
    assert_has(rig.run("doctor").await.stdout, "has had no relay for 1h");
    rig.run("outbox forget <b>shop").await.ok();
    assert_has(rig.run("outbox list").await.stdout, "No relay has reported");
}
