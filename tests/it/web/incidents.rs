//! The three incidents of the monitoring guide, each answered in the dashboard.

use fantoccini::key::Key;

use crate::support::browser::Browser;
use crate::support::{GATED, Rig, assert_has, until};

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn an_orders_email_never_came() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let _worker =
        rig.worker("", r"grep @ || { printf 'Error: no address\n  at send.js:1\n' >&2; exit 65; }");
    rig.xadd(&[
        ("id", "sent"),
        ("ackline.tags", "order:A-122"),
        ("payload", r#"{"to": "ada@example.com"}"#),
    ])
    .await;
    rig.xadd(&[("id", "lost"), ("payload", r#"{"order": "A-123", "to": "bob"}"#)]).await;
    rig.death("lost").await;
    rig.success("sent", 1).await;
    rig.admin.pause("q").await.unwrap();
    // So many that the search has to go on by itself.
    rig.xadd_numbered(30_000).await;

    browser.go("/").await;
    browser.keys("//input[@id='find']", &("a-123".to_owned() + &Key::Enter)).await;
    browser.sees("Searched 30,002 jobs.").await;
    browser.sees("For 1 job that had finished, no payload is kept").await;
    let list = browser.value("document.querySelector('#found').innerText").await.to_string();
    assert!(
        list.contains("Error: no address") && list.contains("A-123") && !list.contains("send.js"),
        "{list}"
    );
    browser.press("lost", "at send.js:1").await;
    browser.press("Edit and retry", "new idempotency key").await;
    browser.value("void (document.querySelector('textarea').value = '')").await;
    browser.keys("//textarea", r#"{"to": "bob@example.com""#).await;
    browser.press("Retry with this payload", "starts like JSON").await;
    browser.keys("//textarea", "}").await;
    rig.admin.clear_queue("q", ackline::Running::Leave, drop).await.unwrap();
    rig.admin.resume("q").await.unwrap();
    browser.press("Retry with this payload", "bob@example.com").await;
    assert_eq!(rig.success("lost", 1).await["to"], "bob@example.com");

    browser.go("/jobs?queue=q&state=succeeded&tag=order:A-122").await;
    browser.press("sent", "ada@example.com").await;
    browser.go("/queue?queue=q").await;
    browser.press("Add a job", "Priority").await;
    browser.keys("//textarea", r#""eve@example.com""#).await;
    browser.keys("//main//input[@name='id']", &("new".to_owned() + &Key::Enter)).await;
    browser.sees("The job is added.").await;
    assert_eq!(rig.success("new", 1).await, "eve@example.com");
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn failures_rose_after_a_deploy() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let add = async || {
        rig.xadd_all(
            (0..8).map(|number| vec![("type", ["digest", "welcome"][number % 2].to_owned())]),
        )
        .await
    };
    add().await;
    rig.worker("--release v1 --stop-when-empty", "cat").exit().await.ok();
    add().await;
    let broken = r#"[ $ACKLINE_JOB_TYPE = welcome ] || { echo "no template for $ACKLINE_JOB_ID" >&2; exit 1; }"#;
    rig.worker("--release v2 --stop-when-empty --backoff 1h --max-backoff 1h", broken)
        .exit()
        .await
        .ok();

    browser.go("/queue?queue=q").await;
    browser.press("stats", "The release v2 began").await;
    assert_eq!(browser.value("document.querySelectorAll('.chart .release').length").await, 6);
    browser.press("By release", "50.0%").await;
    browser.press("failures", "no template for").await;
    let row = browser.value("[...document.querySelector('tbody tr').cells].slice(1, 4).map(cell => cell.innerText).join()").await;
    assert_eq!(row, "4,0,digest");
    browser.press("overview", "Paused types").await;
    browser.keys("//input[@name='type']", &("digest".to_owned() + &Key::Enter)).await;
    browser.sees("The type is paused.").await;

    let _fixed = rig.worker("--release v3", "cat");
    browser.press("Resume the type", "The type is resumed.").await;
    browser.press("failures", "no template for").await;
    browser.press("Retry", "Retry 4 jobs?").await;
    browser.press("Retry 4 jobs", "Retried 4 jobs.").await;
    rig.wait_total("succeeded", 16).await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn the_queue_is_slow() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let job =
        |job_type: &str, key: &str| vec![("type", job_type.to_owned()), ("key", key.to_owned())];
    rig.xadd_all(
        [
            vec![job("export", "acme"); 7],
            vec![job("mail", "small"); 1],
            vec![job("export", "acme"); 5],
        ]
        .concat(),
    )
    .await;
    let _worker = rig.worker("--concurrency 8", GATED);
    rig.wait_running(8).await;
    browser.go("/keys?queue=q").await;
    let first_row =
        "[...document.querySelector('tbody tr').cells].map(cell => cell.innerText).join()";
    assert_has(browser.value(first_row).await.to_string(), "acme,active,7");

    browser.go("/jobs?queue=q&state=waiting&key=acme").await;
    browser.press("Cancel all matches", "Cancel 5 jobs?").await;
    browser.press("Cancel 5 jobs", "Cancelled 5 jobs.").await;
    rig.write("go", "");
    for (path, busiest) in
        [("/stats?queue=q", "export,7,7,0"), ("/stats?queue=q&by=key", "acme,7,7,0")]
    {
        browser.go(path).await;
        until(busiest, async || browser.value(first_row).await.to_string().contains(busiest)).await;
    }
    browser.press("Limits", "In force").await;
}
