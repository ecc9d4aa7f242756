//! The dashboard, over plain HTTP: who may reach it, and what it does.

use ackline::State;
use reqwest::Method;

use crate::support::every_state::{STATES, id_of};
use crate::support::process::Process;
use crate::support::web::{Web, send};
use crate::support::{QUEUE, Rig, assert_has};

const PAUSE: &str = "action=pause&queue=q";

/// Every page that shows something of a job, or of the queue that `fill_every_state` leaves.
pub fn pages() -> Vec<String> {
    let fixed = [
        "/",
        "/?period=day",
        "/queue?queue=q",
        "/dead?queue=q",
        "/batches?queue=q",
        "/keys?queue=q",
        "/key?queue=q&key=%3Cimg%20src%3Dx%3E",
        "/workers",
        "/schedules",
        "/schedule",
        "/jobs?queue=q&state=finished",
        "/jobs?state=all",
        "/jobs?queue=q&state=all&search=onerror",
        "/failures?queue=q",
        "/stats?queue=q",
        "/stats?queue=q&by=key&since=7d",
        "/add?queue=q",
        "/redis",
    ];
    let of_state = |state| {
        let id: String = form_urlencoded::byte_serialize(id_of(state).as_bytes()).collect();
        [format!("/jobs?queue=q&state={state}"), format!("/job?queue=q&id={id}")]
    };
    fixed.map(String::from).into_iter().chain(STATES.into_iter().flat_map(of_state)).collect()
}

async fn post(web: &Web, form: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = web.request(Method::POST, "/act").body(form.to_owned());
    send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await
}

async fn is_paused(rig: &Rig) -> bool {
    rig.admin.queue(QUEUE).await.unwrap().paused
}

#[tokio::test]
async fn other_sites_and_forged_host_names_are_turned_away() {
    let rig = Rig::start().await;
    let web = Web::serve(&rig, "--dashboard-host Jobs.localhost").await;
    let as_host =
        async |path, host| send(web.request(Method::GET, path).header("host", host)).await.0;
    for host in [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example:80",
        "localhost@evil.example",
        "evil.example@localhost",
    ] {
        assert_eq!(
            (as_host("/", host).await, as_host("/metrics", host).await),
            (403, 200),
            "{host}"
        );
    }
    for host in ["localhost:1", "[::1]:8080", "jobs.localhost"] {
        assert_eq!(as_host("/", host).await, 200, "{host}");
    }
    for header in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://evil.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        assert_eq!(post(&web, PAUSE, &[header]).await.0, 403, "{header:?}");
    }
    assert_eq!(web.get(&format!("/act?{PAUSE}")).await.0, 404);
    assert!(!is_paused(&rig).await);
    assert_has(post(&web, PAUSE, &[("origin", &web.url)]).await.1, "The queue is paused.");
    assert!(is_paused(&rig).await);
    web.process.logged(r#"dashboard action action="pause" queue="q""#).await;
    let page = web.request(Method::GET, "/").send().await.unwrap();
    assert_has(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "frame-ancestors 'none'",
    );
}

#[tokio::test]
async fn away_from_loopback_it_is_off_without_a_password_and_the_other_routes_stay_open() {
    let rig = Rig::start().await;
    let open = async |flags: &str| {
        let mut web =
            Web::of(Process::spawn(&mut rig.ackline(&format!("serve --listen 0.0.0.0:0 {flags}"))))
                .await;
        web.url = web.url.replace("0.0.0.0", "127.0.0.1");
        for path in ["/healthz", "/readyz", "/metrics", "/scale/q"] {
            web.wait_status(path, 200).await;
        }
        web
    };
    let off = open("").await;
    assert_has(off.get("/").await.1, "ACKLINE_DASHBOARD_PASSWORD");
    assert_eq!((off.get("/").await.0, post(&off, PAUSE, &[]).await.0), (403, 403));

    rig.write("password", "");
    rig.run("serve --dashboard-password-file password").await.failed(2, "is empty");
    rig.write("password", "first:sécret\n");
    let web = open("--dashboard-password-file password").await;
    let sign_in = async |method, path, password| {
        send(web.request(method, path).basic_auth("ada", Some(password)).body(PAUSE)).await.0
    };
    assert_eq!(
        (
            web.get("/").await.0,
            post(&web, PAUSE, &[]).await.0,
            sign_in(Method::POST, "/act", "first").await
        ),
        (401, 401, 401)
    );
    assert!(!is_paused(&rig).await);
    assert_eq!(sign_in(Method::POST, "/act", "first:sécret").await, 200);
    rig.write("password", "second");
    crate::support::until("the new password", async || {
        sign_in(Method::GET, "/", "second").await == 200
    })
    .await;
    let log = web.process.log();
    assert!(log.contains("user=\"ada\"") && !log.contains("sécret"), "{log}");
}

#[tokio::test]
async fn read_only_hidden_payloads_and_a_prefix_hold_on_every_page() {
    let rig = Rig::start().await;
    let payload =
        rig.xadd(&[("payload", "private-1"), ("note", "private-2"), ("delay", "1h")]).await;
    let fields = rig.xadd(&[("to", "private-3"), ("delay", "1h")]).await;
    let done = rig.xadd(&[("payload", "private-4")]).await;
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    rig.fill_every_state().await;
    rig.write("ackline.toml", "[serve]\nhide_payloads = true\npath_prefix = 'ops/jobs/'");
    let mut web = Web::serve(&rig, "--read-only").await;
    assert_eq!(
        [web.get("/").await.0, web.get("/ops/jobs").await.0, web.get("/healthz").await.0],
        [404, 200, 200]
    );
    web.url += "/ops/jobs";
    for path in
        pages().into_iter().chain([payload, fields, done].map(|id| format!("/job?queue=q&id={id}")))
    {
        let (status, page) = web.get(&path).await;
        assert_eq!(status, 200, "{path}: {page}");
        for part in ["private-", "method=\"post\"", "href=\"/", "src=\"/", "action=\"/"] {
            assert!(!page.contains(part), "{path} has {part}: {page}");
        }
    }
    assert_eq!(
        post(&web, "action=resume&queue=q", &[]).await,
        (403, "this dashboard is read-only\n".to_owned())
    );
    assert!(is_paused(&rig).await);
}

#[tokio::test]
async fn bad_input_and_a_redis_that_is_away_get_a_page_that_says_so() {
    let rig = Rig::start().await;
    let proxy = crate::support::proxy::Proxy::to(rig.server.port).await;
    let web = Web::serve(&rig, &format!("--redis {}", proxy.url())).await;
    for (path, status, part) in [
        ("/", 200, "No queues yet"),
        ("/workers", 200, "No worker is alive"),
        ("/dead?queue=..", 200, "No dead jobs"),
        ("/jobs?queue=a%20b", 400, "not a valid queue name"),
        ("/jobs?queue=q&cursor=%3Cb%3E", 400, "&lt;b&gt;&quot; is not a cursor"),
        ("/find?id=x", 200, "None matches"),
        ("/jobs?queue=q&since=soon", 400, "since: "),
        ("/stats?queue=q&since=9d", 400, "at most 7 days"),
        ("/queue?queue=q&done=forged+words", 200, "Limits"),
    ] {
        let answer = web.get(path).await;
        assert!(
            answer.0 == status && answer.1.contains(part) && !answer.1.contains("forged"),
            "{path}: {answer:?}"
        );
    }
    for (form, part) in [
        ("action=limit&queue=q&limit=0", "must be 1 or more"),
        ("action=limit&queue=q&rate=fast", "100/s"),
        ("action=purge_some&queue=q", "no job was chosen"),
    ] {
        let answer = post(&web, form, &[]).await;
        assert!(answer.0 == 400 && answer.1.contains(part), "{form}: {answer:?}");
    }
    proxy.point_at(None);
    web.wait_status("/", 503).await;
    assert_has(web.get("/redis").await.1, "Check that Redis is up");
}

#[tokio::test]
async fn the_served_demo_has_jobs_in_the_states_that_it_shows_off() {
    let rig = Rig::start().await;
    let web = Web::of(Process::spawn(&mut rig.ackline("demo --serve --listen 127.0.0.1:0"))).await;
    for (queue, state) in [
        ("emails", State::Succeeded),
        ("emails", State::Scheduled),
        ("exports", State::Waiting),
        ("reports", State::Running),
    ] {
        crate::support::until(&format!("a {state} job"), async || {
            web.get(&format!("/jobs?queue={queue}&state={state}")).await.1.contains("./job?")
        })
        .await;
    }
    web.process.terminate().await;
    assert_eq!(rig.redis::<u64>("DBSIZE").await, 0);
}

#[tokio::test]
async fn one_job_is_run_now_or_cancelled() {
    let rig = Rig::start().await;
    let (web, _worker) = (Web::serve(&rig, "").await, rig.worker("", "cat"));
    for (action, state) in [("retry", State::Succeeded), ("cancel", State::Cancelled)] {
        rig.xadd(&[("id", action), ("delay", "1h")]).await;
        rig.wait_state(action, State::Scheduled).await;
        let form = format!("action={action}&queue=q&id={action}&confirmed=yes");
        assert_eq!(post(&web, &form, &[]).await.0, 200);
        rig.wait_state(action, state).await;
        assert_eq!(post(&web, &form, &[]).await.0, 409);
    }
    assert_eq!(post(&web, "action=retry&queue=q&id=unknown", &[]).await.0, 404);
}

#[tokio::test]
async fn without_a_password_a_request_that_a_proxy_has_passed_on_is_refused() {
    let rig = Rig::start().await;
    let web = Web::serve(&rig, "--dashboard-host jobs.example.com").await;
    for header in [
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-proto", "https"),
        ("forwarded", "for=192.0.2.1"),
        ("via", "1.1 proxy"),
        ("cf-connecting-ip", "192.0.2.1"),
        ("host", "jobs.example.com"),
        ("host", "192.0.2.1:8443"),
    ] {
        assert_has(post(&web, PAUSE, &[header]).await.1, "needs a password");
    }
    // As nginx's proxy_pass sends it, with no header of its own.
    let (status, text) =
        send(web.request(Method::GET, "/").version(reqwest::Version::HTTP_10)).await;
    assert!(status == 403 && text.contains("needs a password"), "{text}");
    assert!(!is_paused(&rig).await);
    web.wait_status("/", 200).await;
}

#[tokio::test]
async fn behind_a_proxy_that_hides_the_browsers_port_the_error_names_the_header_that_mends_it() {
    let rig = Rig::start().await;
    rig.write("password", "secret");
    let web =
        Web::serve(&rig, "--dashboard-password-file password --dashboard-host jobs.example.com")
            .await;
    let (login, origin) =
        (("authorization", "Basic OnNlY3JldA=="), ("origin", "http://jobs.example.com:8443"));
    for wrong in [("host", "jobs.example.com"), ("x-forwarded-host", "jobs.example.com:9")] {
        let (status, text) = post(&web, PAUSE, &[login, origin, wrong]).await;
        assert!(status == 403 && text.contains("X-Forwarded-Host $http_host"), "{text}");
    }
    assert!(!is_paused(&rig).await);
    post(&web, PAUSE, &[login, origin, ("x-forwarded-host", "jobs.example.com:8443")]).await;
    assert!(is_paused(&rig).await);
}
