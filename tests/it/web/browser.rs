//! The dashboard in Chromium.

use ackline::{Context, Failure, Handler, Handlers, NewJob, Schedule, State};
use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::key::Key;
use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::every_state::{ESCAPES, MARKUP, id_of};
use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, assert_has, until};

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn a_jobs_texts_stay_text_on_every_page_which_fits_a_phone_and_loads_nothing_from_elsewhere()
{
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &["--force-dark-mode"]).await;
    rig.fill_every_state().await;
    browser.client.set_window_size(390, 800).await.unwrap();
    for path in super::dashboard::pages() {
        browser.go(&path).await;
        let page = browser.value(
            "({ text: document.body.innerText, title: document.title,
                injected: document.querySelectorAll('main img, main script').length,
                overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
                foreign: performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length,
                background: getComputedStyle(document.body).backgroundColor })",
        ).await;
        let text = page["text"].as_str().unwrap();
        assert!(
            page["title"].as_str().unwrap().ends_with(" · Ackline")
                && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{path}: {page}"
        );
        assert_eq!(
            [&page["injected"], &page["overflow"], &page["foreign"]],
            [0, 0, 0],
            "{path}: {page}"
        );
        assert_eq!(page["background"], "rgb(14, 18, 23)");
        if path.starts_with("/job")
            || path.starts_with("/dead")
            || path.starts_with("/batches")
            || path == "/workers"
        {
            assert_has(text, "<img src=x onerror=");
        }
    }
    browser.go("/").await;
    browser.keys("//body", "/").await;
    browser
        .client
        .active_element()
        .await
        .unwrap()
        .send_keys(&(id_of(State::Dead) + &Key::Enter))
        .await
        .unwrap();
    browser.sees(r"</pre><script>document.title='x'</script>\u001b[2J").await;
    browser.press("Delete", "Delete 1 job?").await;
    browser.sees(&MARKUP[..20]).await;
    browser.press("Delete 1 job", "The job is deleted.").await;
    assert_eq!(rig.counts().await.dead, 0);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn an_operator_mends_a_queue_by_keyboard_and_sees_it_change_without_a_reload() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    rig.fill_dead((0..130).map(|number| {
        if number < 10 { "no such file".to_owned() } else { format!("HTTP 500: order {number}") }
    }))
    .await;
    browser.go("/").await;
    browser.sees("no workers").await;
    browser.value("document.querySelector('tbody a').focus()").await;
    rig.xadd_numbered(1234).await;
    browser.sees("1,234").await;
    // The key goes to whatever has the focus then, since a refresh can replace that element at any moment.
    let (value, keyboard) = (Key::Enter.into(), KeyActions::new("keyboard".to_owned()));
    let press = keyboard.then(KeyAction::Down { value }).then(KeyAction::Up { value });
    browser.client.perform_actions(press).await.unwrap();
    browser.sees("In force: none").await;

    browser.press("Pause", "The queue is paused.").await;
    browser.keys("//input[@name='limit']", &("50".to_owned() + &Key::Enter)).await;
    browser.sees("In force: limit 50").await;
    let queue = rig.admin.queue(QUEUE).await.unwrap();
    assert_eq!((queue.paused, queue.overrides), (true, vec![ackline::Override::Limit(Some(50))]));
    browser.press("Resume", "The queue is resumed.").await;

    browser.press("dead", "By error").await;
    browser.keys("(//tbody//input[@type='checkbox'])[1]", " ").await;
    browser.press("Retry selected", "Retry 1 job?").await;
    browser.press("Retry 1 job", "Retried 1 job.").await;
    browser.press("no such file", "Show all").await;
    browser.press("Purge all matches", "Purge 10 jobs?").await;
    assert_eq!(rig.counts().await.dead, 129);
    browser.press("Purge 10 jobs", "Purged 10 jobs.").await;

    browser.keys("//input[@name='type']", &("a".to_owned() + &Key::Enter)).await;
    browser.sees("Show all").await;
    browser.press("Next page", "Back to the start").await;
    assert_has(browser.client.current_url().await.unwrap(), "type=a&cursor=");
    browser.keys("//input[@id='select-all']", " ").await;
    browser.press("Purge selected", "Purge 10 jobs?").await;
    browser.press("Go back", "By error").await;
    let counts = rig.counts().await;
    assert_eq!((counts.dead, counts.waiting), (119, 1235));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn a_jobs_log_and_progress_show_as_they_change_and_it_can_be_run_again() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let (step, steps) = tokio::sync::watch::channel(0);
    let handler = move |_: Value, context: Context| {
        let mut steps = steps.clone();
        async move {
            for page in 1..=2 {
                context.log(format!("page {page} {MARKUP} {ESCAPES}"));
                context.report_progress(&json!({"done": page, "total": 4})).await?;
                steps.wait_for(|step| *step >= page).await.unwrap();
            }
            Ok::<_, Failure>(())
        }
    };
    rig.embed(Handlers::new().catch_all(Handler::new(handler)), |worker| {
        worker.keep_payloads(true)
    });
    rig.xadd(&[("id", "export"), ("type", "pdf"), ("payload", r#"{"kept":true}"#)]).await;
    rig.wait_state("export", State::Running).await;
    browser.go("/job?queue=q&id=export").await;
    for (page, percent) in [(1, "25%"), (2, "50%")] {
        browser.sees(percent).await;
        browser.sees(&format!("page {page} <img src=x onerror=")).await;
        assert_eq!(
            browser.value("document.querySelectorAll('main img, main script').length").await,
            0
        );
        step.send_replace(page);
    }
    browser.sees("Run again").await;
    browser.press("Run again", "This is a copy").await;
    browser.sees(r#""kept": true"#).await;
    rig.wait_total("succeeded", 2).await;
    browser.go("/queue?queue=q").await;
    browser.press("recent", "export").await;
    browser.keys("//input[@name='type']", &("other".to_owned() + &Key::Enter)).await;
    browser.sees("No recent jobs").await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn an_operator_edits_a_schedule_and_clears_a_queue() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let payload = "\n</textarea><img src=x>\n1.10";
    let job = NewJob::raw(payload).metadata("plan", "pro");
    rig.admin.put_schedule(Schedule::cron("old", "0 0 1 1 *", QUEUE, job)).await.unwrap();
    browser.go("/schedules").await;
    browser.press("old", "Next runs").await;
    browser.keys("//input[@name='timezone']", &("Europe/Berlim".to_owned() + &Key::Enter)).await;
    browser.sees("not a time zone").await;
    browser.keys("//input[@name='timezone']", &format!("{}n{}", Key::Backspace, Key::Enter)).await;
    browser.sees("The schedule is saved.").await;
    browser.press("Pause", "The schedule is paused.").await;
    let saved = rig.admin.schedule(QUEUE, "old").await.unwrap().unwrap();
    assert_eq!((saved.timezone.as_deref(), saved.paused), (Some("Europe/Berlin"), true));
    assert_eq!(saved.fields, [("plan".into(), "pro".into()), ("payload".into(), payload.into())]);
    browser.press("Delete", "Delete the schedule?").await;
    browser.press("Delete the schedule", "The schedule is deleted.").await;

    browser.press("New schedule", "Cron pattern").await;
    browser.keys("//input[@name='name']", "new").await;
    browser.keys("//textarea", "[1").await;
    browser.keys("//input[@name='every']", &("1000d".to_owned() + &Key::Enter)).await;
    browser.sees("starts like JSON").await;
    browser.keys("//textarea", "]").await;
    browser.keys("//input[@name='every']", &Key::Enter).await;
    browser.sees("The schedule is saved.").await;
    let names: Vec<_> =
        rig.admin.schedules().await.unwrap().into_iter().map(|schedule| schedule.name).collect();
    assert_eq!(names, ["new"]);

    rig.xadd_numbered(3).await;
    browser.go("/queue?queue=q").await;
    browser.press("Clear the queue", "This cancels 3 jobs").await;
    assert_eq!(rig.counts().await.waiting, 3);
    browser.press("Clear the queue", "Cancelled 3 jobs.").await;
    browser.press("Delete the queue", "permanently").await;
    browser.press("Delete the queue", "The queue is deleted.").await;
    assert!(rig.admin.schedules().await.unwrap().is_empty());
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn a_page_of_a_listed_origin_follows_a_job_with_a_job_token_though_redis_is_away_at_first() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let proxy = Proxy::to(rig.server.port).await;
    let flags = format!("--api-origin {} --redis {}", browser.web.url, proxy.url());
    let api = crate::api::Api::start(&rig, &flags).await;
    api.expect(201, "POST jobs", r#"{"id": "x", "payload": 42}"#).await;
    let token = api.expect(200, "POST jobs/x/token", "").await;
    let url = format!(
        "{}/api/v1/queues/q/jobs/x/events?access_token={}",
        api.web.url,
        token["token"].as_str().unwrap()
    );
    browser.go("/healthz").await;
    proxy.point_at(None);
    browser
        .value(&format!(
        "void ['status', 'outcome', 'error'].forEach(name => (window.source ??= new EventSource('{url}'))
            .addEventListener(name, event => document.body.append(name + event.data)))"
    ))
        .await;
    browser.sees("error").await;
    proxy.point_at(Some(rig.server.port));
    browser.sees(r#"status{"id":"x","state":"waiting""#).await;
    let _worker = rig.worker("", "cat");
    browser.sees(r#""output":42"#).await;
    until("the browser to stop by itself", async || browser.value("source.readyState").await == 2)
        .await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn a_workflows_graph_shows_live_states_and_a_dead_step_is_retried_from_it() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    let config = r#"
        handlers.flaky.exec = ["sh", "-c", "[ -e mended ] || exit 65"]
        handlers."*".exec = ["sh", "-c", "until [ -e go ] || [ $ACKLINE_JOB_TYPE != publish ]; do sleep 0.05; done"]
        [handlers.video.workflow]
        download = {}
        thumbnails = { after = ["download"], for_each = "{{ payload }}" }
        encode = { type = "flaky", after = ["download"] }
        publish = { after = ["thumbnails", "encode"] }
        tidy = { on_failure = true }
    "#;
    let _worker = rig.configured_worker("", config, &[]);
    let id = rig.xadd(&[("type", "video"), ("payload", "[1,2,3]")]).await;
    rig.wait_child(&id, "encode", State::Dead).await;
    browser.go(&format!("/job?queue=q&id={id}")).await;
    let nodes =
        "[...document.querySelectorAll('.graph g')].map(g => g.lastChild.textContent).join()";
    let shows = async |states| until(states, async || browser.value(nodes).await == states).await;
    shows("succeeded,dead,succeeded, 3/3 ended,pending,pending").await;
    assert_eq!(browser.value("document.querySelectorAll('.graph path').length").await, 4);
    rig.write("mended", "");
    browser.press("Retry", "The step is back in its queue.").await;
    shows("succeeded,succeeded,succeeded, 3/3 ended,running,pending").await;
    rig.write("go", "");
    browser.sees("It succeeded").await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_CHROMEDRIVER)]
#[tokio::test]
async fn a_key_is_limited_paused_and_cleared_from_the_dashboard() {
    let Some(rig) = Rig::in_own_network().await else { return };
    let browser = Browser::open(&rig, &[]).await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    rig.xadd_all(vec![vec![("key", "acme".to_owned())]; 5]).await;
    let _worker = rig.worker("", crate::support::GATED);
    until("held jobs", async || rig.counts().await.held == 4).await;
    browser.go("/keys?queue=q").await;
    browser.press("acme", "In force: 1 per key").await;
    browser
        .keys("//input[@name='per_key']", &format!("{}{}2{}", Key::End, Key::Backspace, Key::Enter))
        .await;
    browser.sees("In force: 2 per key").await;
    rig.wait_running(2).await;
    browser.press("Pause the key", "The key is paused.").await;
    browser.press("Clear the key", "This cancels every job").await;
    browser.press("Clear the key", "Cancelled 3 jobs.").await;
    browser.press("Resume the key", "The key is resumed.").await;
}
