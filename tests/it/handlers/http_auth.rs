//! OAuth tokens, client certificates and proxies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ackline::State;
use serde_json::json;

use crate::support::mock::{Mock, Seen, answer, certificates, tls_acceptor, tls_acceptor_for};
use crate::support::process::Process;
use crate::support::{Rig, assert_has, until};

/// Gives the tokens `an-issued-token-0`, `an-issued-token-1` and so on. A lifetime may be a string, as at Entra's first version.
async fn issuer(seconds: &'static str) -> Mock {
    let reply = move |seen: &Seen| json!({"access_token": format!("an-issued-token-{}", seen.repeat), "expires_in": seconds});
    Mock::start(move |seen| answer(200, &[], reply(seen).to_string())).await
}

/// It echoes the token, and refuses those below `oldest`.
async fn api(oldest: Arc<AtomicUsize>) -> Mock {
    Mock::start(move |seen| {
        let number = seen
            .header("authorization")
            .strip_prefix("Bearer an-issued-token-")
            .and_then(|it| it.parse().ok());
        answer(
            if number >= Some(oldest.load(SeqCst)) { 200 } else { 401 },
            &[],
            seen.header("authorization"),
        )
    })
    .await
}

fn worker(rig: &Rig, api: &Mock, issuer: &Mock) -> Process {
    let oauth = format!(
        "{{ token_url = '{}', client_id = 'a b', client_secret = '{{{{ env.SECRET }}}}', scope = 'r w', params.audience = 'x' }}",
        issuer.url
    );
    let handler =
        |name| format!("handlers.{name}.http = {{ url = '{}', oauth = {oauth} }}\n", api.url);
    rig.configured_worker(
        "--max-attempts 1",
        &(handler("a") + &handler("b")),
        &[("SECRET", "p:ss")],
    )
}

async fn run_many(rig: &Rig) {
    rig.xadd_all((0..40).map(|number| vec![("type", ["a", "b"][number % 2].to_owned())])).await;
    rig.audit_first_attempts()
        .await
        .iter()
        .for_each(|outcome| assert_eq!(outcome["output"], "Bearer [redacted]"));
}

#[tokio::test]
async fn all_jobs_share_one_token_and_a_401_renews_it_once() {
    let (rig, issuer, oldest) =
        (Rig::start().await, issuer("3600").await, Arc::<AtomicUsize>::default());
    let api = api(oldest.clone()).await;
    let _worker = worker(&rig, &api, &issuer);
    run_many(&rig).await;
    let [asked] = &issuer.seen()[..] else { panic!("{:?}", issuer.seen()) };
    assert_eq!(asked.text(), "grant_type=client_credentials&scope=r%20w&audience=x");
    // "a%20b:p%3Ass", since RFC 6749 has both parts encoded first.
    assert_eq!(asked.header("authorization"), "Basic YSUyMGI6cCUzQXNz");
    oldest.store(1, SeqCst);
    run_many(&rig).await;
    assert_eq!((issuer.seen().len(), rig.total("snoozed").await), (2, 0));
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let (rig, issuer, api) = (Rig::start().await, issuer("2").await, api(Arc::default()).await);
    let _worker = worker(&rig, &api, &issuer);
    until("a second token in use", async || {
        rig.success(&rig.xadd(&[("type", "a")]).await, 1).await;
        api.seen().pop().unwrap().header("authorization") != "Bearer an-issued-token-0"
    })
    .await;
    assert_eq!(api.seen().len(), rig.total("succeeded").await as usize, "a request was refused");
}

#[tokio::test]
async fn trouble_with_tokens_spends_no_attempt() {
    let refusing = Mock::start(|_| answer(400, &[], r#"{"error":"invalid_client"}"#)).await;
    for (issuer, error, tokens) in
        [(refusing, "cannot get an OAuth token: HTTP 400", 1), (issuer("60").await, "HTTP 401", 2)]
    {
        let (rig, api) = (Rig::start().await, api(Arc::new(9.into())).await);
        let _worker = worker(&rig, &api, &issuer);
        let job = rig.wait_state(&rig.xadd(&[("type", "a")]).await, State::Retrying).await;
        assert_has(&job.history[0].error, error);
        assert_eq!((job.attempts, issuer.seen().len()), (0, tokens));
    }
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_can_be_replaced() {
    let (rig, (_, stranger, its_key), (clients, certificate, key)) =
        (Rig::start().await, certificates(), certificates());
    let (acceptor, authority) = tls_acceptor_for(Some(&clients));
    let api = Mock::start_behind(acceptor, |_| answer(200, &[], "7")).await;
    rig.write("ca.pem", format!("\u{feff}{authority}"));
    rig.write("client.pem", stranger.pem() + &its_key.serialize_pem());
    let config = format!(
        "handlers.'*'.http = {{ url = '{}', ca_file = 'ca.pem', cert_file = 'client.pem' }}",
        api.url
    );
    let _worker = rig.configured_worker("--max-attempts 1", &config, &[]);
    assert_has(rig.death(&rig.xadd(&[("payload", "1")]).await).await, "the request failed");
    rig.write("client.pem", certificate.pem() + &key.serialize_pem());
    assert_eq!(rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await, 7);
}

/// Joins each CONNECT to the address that it names, and gives its own URL and how many it has had.
async fn tunnel() -> (String, Arc<AtomicUsize>) {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
    let (listener, count) = (crate::support::mock::listen().await, Arc::<AtomicUsize>::default());
    let (url, counted) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (mut socket, mut head) = (tokio::io::BufReader::new(socket), String::new());
            while socket.read_line(&mut head).await.unwrap() > 2 {}
            let mut server =
                tokio::net::TcpStream::connect(head.split(' ').nth(1).unwrap()).await.unwrap();
            counted.fetch_add(1, SeqCst);
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut socket, &mut server).await },
            );
        }
    });
    (url, count)
}

#[tokio::test]
async fn a_proxy_is_used_only_by_a_setting() {
    let (rig, (acceptor, authority), (tunnel, tunnelled)) =
        (Rig::start().await, tls_acceptor(), tunnel().await);
    let (api, proxy) = (
        Mock::start(|_| answer(200, &[], "direct")).await,
        Mock::start(|_| answer(200, &[], "proxied")).await,
    );
    let secure = Mock::start_behind(acceptor, |_| answer(200, &[], "secure")).await;
    rig.write("ca.pem", authority);
    let with_login = proxy.url.replace("//", "//me:{{ env.PASSWORD }}@");
    for (url, setting, exempt, output) in [
        (&api.url, String::new(), "", "direct"),
        (&api.url, "proxy = 'env'".into(), "127.0.0.1", "direct"),
        (&api.url, "proxy = 'env'".into(), "", "proxied"),
        (&api.url, format!("proxy = '{with_login}'"), "127.0.0.1", "proxied"),
        (&secure.url, format!("proxy = '{tunnel}'\nca_file = 'ca.pem'"), "", "secure"),
    ] {
        let variables = [("HTTP_PROXY", &*proxy.url), ("NO_PROXY", exempt), ("PASSWORD", "p@ss")];
        let worker = rig.configured_worker(
            "",
            &format!("[handlers.'*'.http]\nurl = '{url}'\n{setting}"),
            &variables,
        );
        assert_eq!(rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await, output, "{setting}");
        worker.terminate().await;
    }
    assert_eq!(proxy.seen().pop().unwrap().header("proxy-authorization"), "Basic bWU6cEBzcw==");
    assert_eq!(tunnelled.load(SeqCst), 1);
}
