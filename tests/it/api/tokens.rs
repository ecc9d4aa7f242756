//! Who may call the API.

use serde_json::{Value, json};

use super::{Api, TOKEN};
use crate::support::process::Process;
use crate::support::web::{Web, send};
use crate::support::{Rig, assert_has, until, within};

const FILE: &str = "# The shop\nSECRET-add scopes=enqueue\nSECRET-see scopes=read\nSECRET-team-of-20-characters queues=q,eu-* name=team\n";
const TEAM: &str = "SECRET-team-of-20-characters";

async fn job_token(api: &Api, signer: &str, id: &str, life: &str) -> String {
    let (_, issued) =
        api.call_as(signer, &format!("POST jobs/{id}/token?expires_in={life}"), "").await;
    issued["token"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn every_route_in_the_document_checks_the_token_its_scope_and_its_queues() {
    let rig = Rig::start().await;
    rig.write("tokens", FILE);
    rig.xadd(&[("id", "x")]).await;
    let api = Api::start(&rig, "--api-token-file tokens").await;
    let (document, for_job) =
        (api.expect(200, "GET /openapi.json", "").await, job_token(&api, TOKEN, "x", "1h").await);
    // Or else its stream of events would stay open.
    api.expect(200, "POST /queues/q/jobs/x/cancel", "").await;
    let mut routes = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in
            item.as_object().unwrap().iter().filter(|(name, _)| *name != "parameters")
        {
            let line = format!("{} {}", method.to_uppercase(), &path["/api/v1".len()..])
                .replace("{id}", "x")
                .replace("{name}", "x");
            let (own, other) = (line.replace("{queue}", "q"), line.replace("{queue}", "us-1"));
            let says = |words: &str| operation["description"].as_str().unwrap().contains(words);
            let is_allowed = async |token: &str, line: &str| {
                ![401, 403].contains(&send(api.anonymous(line).bearer_auth(token)).await.0)
            };
            assert_eq!(send(api.anonymous(&own)).await.0, 401, "{own}");
            assert_eq!(api.call_as("SECRET", &own, "").await.0, 401, "{own}");
            let is_open = says("Any token");
            assert_eq!(is_allowed("SECRET-add", &own).await, is_open || says("`enqueue`"), "{own}");
            assert_eq!(
                is_allowed("SECRET-see", &own).await,
                (is_open || says("`read`")) && !own.ends_with("/token"),
                "{own}"
            );
            assert_eq!(
                is_allowed(&for_job, &own).await,
                is_open || says("a token for this job"),
                "{own}"
            );
            assert!(is_allowed(TEAM, &line.replace("{queue}", "eu-1")).await, "{own}");
            assert_eq!(is_allowed(TEAM, &other).await, own == other, "{other}");
            routes += 1;
        }
    }
    assert!(routes > 30, "{routes}");
    api.expect(200, "POST /queues/us-1/pause", "").await;
    let (_, queues) = api.call_as(TEAM, "GET /queues", "").await;
    assert!(
        queues.to_string().contains("eu-1") && !queues.to_string().contains("us-1"),
        "{queues}"
    );
    assert!(!api.web.process.log().contains("SECRET"));
}

#[tokio::test]
async fn a_token_for_one_queue_cannot_change_a_limit_that_others_share() {
    let rig = Rig::start().await;
    rig.write("tokens", FILE);
    rig.write("ackline.toml", "shared_limits.api = { limit = 5, queues = ['q', 'us-1'] }");
    let api = Api::start(&rig, "--api-token-file tokens").await;
    until("the declaration", async || {
        api.call("PATCH limits", r#"{"shared_limit": 3}"#).await.0 == 200
    })
    .await;
    assert_eq!(api.call_as(TEAM, "PATCH limits", r#"{"shared_limit": 1}"#).await.0, 403);
    assert_eq!(api.call_as(TEAM, "DELETE limits", "").await.0, 403);
    assert_eq!(api.call_as(TEAM, "PATCH limits", r#"{"limit": 1}"#).await.0, 200);
}

#[tokio::test]
async fn tokens_rotate_without_a_restart_and_take_their_job_tokens_and_streams_with_them() {
    let rig = Rig::start().await;
    rig.write("tokens", FILE);
    let api = Api::start(&rig, "--api-token-file tokens").await;
    api.expect(201, "POST jobs", r#"{"id": "x"}"#).await;
    let for_job = job_token(&api, TEAM, "x", "1h").await;
    let stream = api.anonymous("GET jobs/x/events").bearer_auth(TEAM).send().await.unwrap();

    let as_notepad_saves: Vec<u8> = "\u{feff}SECRET-new\r\nSECRET-bad scope=read\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    rig.write("tokens", as_notepad_saves);
    until("the new token", async || api.call_as("SECRET-new", "GET jobs/x", "").await.0 == 200)
        .await;
    for token in [TEAM, &for_job, "SECRET-bad"] {
        assert_eq!(api.call_as(token, "GET jobs/x", "").await.0, 401);
    }
    assert_has(within("the stream's end", stream.text()).await.unwrap(), "waiting");
    api.web.process.logged("an API token is left out: line 2").await;

    std::fs::remove_file(rig.path("tokens")).unwrap();
    until("it to notice", async || {
        assert_eq!(api.call_as("SECRET-new", "GET jobs/x", "").await.0, 200);
        api.web.process.log().contains("the previous ones stay valid")
    })
    .await;
    assert!(!api.web.process.log().contains("SECRET"));
}

#[tokio::test]
async fn a_job_token_reads_its_job_without_the_private_parts_on_any_replica_until_it_expires() {
    let rig = Rig::start().await;
    let (api, replica) = (Api::start(&rig, "").await, Api::start(&rig, "").await);
    let _worker = rig.worker(
        "--keep-payloads",
        "echo private >&2; echo 42; [ $ACKLINE_JOB_ID = x ] || { echo Error: no >&2; exit 65; }",
    );
    api.expect(
        200,
        "POST bulk",
        r#"{"jobs": [{"id": "x", "payload": "private", "meta": {"a": "private"}}, {"id": "y"}]}"#,
    )
    .await;
    rig.success("x", 1).await;
    let token = job_token(&api, TOKEN, "x", "1h").await;
    let get = async |path: &str, token: &str| {
        send(replica.anonymous(&format!("GET {path}?access_token={token}"))).await
    };
    for path in ["jobs/x", "jobs/x/outcome", "jobs/x/events"] {
        let (status, body) = get(path, &token).await;
        assert!(
            status == 200 && body.contains(r#""output":42"#) && !body.contains("private"),
            "{body}"
        );
        assert_has(body, r#""worker":null"#);
    }
    assert_eq!(api.expect(200, "GET jobs/x", "").await["log"][0]["message"], "private");
    assert_eq!(
        [get("jobs/y", &token).await.0, get("/queues/b/jobs/x", &token).await.0],
        [403, 403]
    );

    let of_other = job_token(&api, TOKEN, "y", "1h").await;
    assert_has(rig.death("y").await, "private");
    assert_has(get("jobs/y", &of_other).await.1, r#""error":"the job did not succeed""#);
    let spliced =
        format!("{}.{}", of_other.rsplit_once('.').unwrap().0, token.rsplit_once('.').unwrap().1);
    assert_eq!([get("jobs/y", &spliced).await.0, get("jobs/y", TOKEN).await.0], [401, 401]);
    let brief = job_token(&api, TOKEN, "x", "200ms").await;
    until("it to expire", async || get("jobs/x", &brief).await.1.contains("has expired")).await;
    api.expect(400, "POST jobs/x/token?expires_in=25h", "").await;
}

#[tokio::test]
async fn only_listed_origins_are_allowed() {
    let rig = Rig::start().await;
    let (closed, open) = (
        Api::start(&rig, "").await,
        Api::start(&rig, "--api-origin https://App.example:443/").await,
    );
    for (api, origin, is_allowed) in [
        (&closed, "https://app.example", false),
        (&open, "https://app.example", true),
        (&open, "https://evil.example", false),
    ] {
        for request in [
            api.anonymous("OPTIONS jobs").header("access-control-request-method", "POST"),
            api.anonymous("GET jobs"),
        ] {
            let response = request.header("origin", origin).send().await.unwrap();
            assert_eq!(
                response
                    .headers()
                    .get("access-control-allow-origin")
                    .is_some_and(|value| value == origin),
                is_allowed
            );
        }
    }
    let dashboard = open
        .web
        .request(reqwest::Method::GET, "/")
        .header("origin", "https://app.example")
        .send()
        .await
        .unwrap();
    assert_eq!(dashboard.headers().get("access-control-allow-origin"), None);
    let proxied =
        open.web.request(reqwest::Method::GET, "/").header("x-forwarded-for", "192.0.2.1");
    assert_eq!(send(proxied).await.0, 403);
}

#[tokio::test]
async fn without_a_token_the_api_is_off_and_bad_settings_stop_the_start() {
    let rig = Rig::start().await;
    let (status, body) = Web::serve(&rig, "").await.get("/api/v1/queues").await;
    assert_eq!(status, 404);
    assert_has(
        serde_json::from_str::<Value>(&body).unwrap()["detail"].as_str().unwrap(),
        "ACKLINE_API_TOKEN",
    );
    rig.write("bad", "good\nSECRET scopes=write");
    rig.write("empty", "# none");
    for (flags, why) in [
        ("--api-token-file bad", "line 2: the scopes are"),
        ("--api-token-file empty", "holds no token"),
        ("--api-token-file missing", "missing"),
        ("--api-origin *", "no path and no *"),
        ("--api-origin app.example", "a scheme and a host"),
        ("--path-prefix /api/v1", "cannot be the path prefix"),
    ] {
        let exit = Process::spawn(
            rig.ackline(&format!("serve --listen 127.0.0.1:0 {flags}"))
                .env("ACKLINE_API_TOKEN", TOKEN),
        )
        .exit()
        .await;
        exit.failed(2, why);
        assert!(!exit.stderr.contains("SECRET"));
    }
    let api = Api::start(&rig, "--path-prefix /api").await;
    assert_eq!(
        (api.web.get("/api/workers").await.0, api.expect(200, "GET jobs", "").await),
        (200, json!({"items": [], "searched": 0, "without_payload": 0, "next": null}))
    );
}
