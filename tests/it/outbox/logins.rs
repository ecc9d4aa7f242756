//! Addresses, passwords, rights and TLS.

use super::{emptied, insert, installed, payloads, relay};
use crate::support::database::{Database, PASSWORD, run};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

#[tokio::test]
async fn a_wrong_address_is_named_without_its_password() {
    let rig = Rig::start().await;
    rig.write("empty.db", "");
    for (url, message) in [
        ("redis://:hunter2@127.0.0.1", "must start with postgres://"),
        ("postgres://app:hunter2/x@127.0.0.1/shop", "Percent-encode"),
        ("postgres://app:123#hunter2@127.0.0.1/shop", "Percent-encode"),
        ("mysql://app:hunter2@127.0.0.1/shop?ssl=true", "unknown parameter \"ssl\""),
        ("postgres://127.0.0.1/shop?user=app&password=Top&hunter2", "an unknown parameter"),
        ("postgres://127.0.0.1/shop&password=hunter2", "not a parameter of its own"),
        ("postgres://127.0.0.1/shop?user=app;password=hunter2", "not a parameter of its own"),
        (
            "postgres://127.0.0.1/shop?sslmode=disable?password=hunter2",
            "not a parameter of its own",
        ),
        ("sqlite://empty.db postgres://app:hunter2@127.0.0.1/shop", "unexpected argument"),
        ("mysql://app:hunter2@127.0.0.1/shop?ssl-ca=ca.pem", "would not use it"),
        ("sqlite://:memory:", "must name a file"),
        ("sqlite://missing.db", "missing.db: unable to open"),
        ("sqlite://empty.db", "ackline outbox install"),
    ] {
        let exit = rig.run(&format!("outbox run --database {url}")).await;
        exit.failed(2, message);
        assert!(!exit.stderr.contains("hunter2"), "{exit:?}");
    }
    assert_has(rig.run("outbox schema --database PostgreSQL").await.ok().stdout, "pg_notify");
    rig.run("outbox schema --database oracle").await.failed(2, "postgres, mysql or sqlite");
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn the_documented_rights_are_enough_and_a_password_can_be_rotated() {
    let rig = Rig::start().await;
    let mut database = installed(&rig, "postgres").await;
    database.execute(
        "CREATE USER relay PASSWORD 'first-secret'; CREATE USER shop; GRANT INSERT ON ackline_outbox TO shop; \
         GRANT SELECT, UPDATE ON ackline_outbox TO relay",
    ).await;
    let url = format!("postgres://relay@127.0.0.1:{}/shop", database.port);
    let mut wrong = rig.ackline(&format!("outbox run --database {url}"));
    let exit = Process::spawn(wrong.env("ACKLINE_DATABASE_PASSWORD", "hunter2")).exit().await;
    exit.failed(2, "password authentication failed");
    rig.write("password", "first-secret\n");
    let flags = "--database-password-file password --log trace";
    relay(&rig, &url, flags).exit().await.failed(2, "permission denied");

    database.execute("GRANT DELETE ON ackline_outbox TO relay").await;
    let relay = relay(&rig, &url, flags);
    relay.logged("relay started").await;
    database.execute("ALTER USER relay PASSWORD 'second-secret'").await;
    rig.write("password", "second-secret");
    database.restart().await;
    run(
        &mut database.connect().await,
        &format!("SET ROLE shop; {}", insert("1", r#"{"key": "a"}"#)),
    )
    .await
    .unwrap();
    emptied(&rig, &database).await;
    assert!(!relay.log().contains("-secret"));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_DATABASES)]
#[tokio::test]
async fn a_servers_certificate_is_checked() {
    let rig = Rig::start().await;
    let certificate = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    rig.write("other.pem", certificate().cert.pem());
    for (kind, query) in [
        ("postgres", "sslmode=verify-full&sslrootcert"),
        ("mysql", "ssl-mode=verify_identity&ssl-ca"),
    ] {
        let (folder, own) = (tempfile::tempdir().unwrap(), certificate());
        std::fs::write(folder.path().join("server.crt"), own.cert.pem()).unwrap();
        std::fs::write(folder.path().join("server.key"), own.signing_key.serialize_pem()).unwrap();
        rig.write("ca.pem", own.cert.pem());
        let database = Database::start_in(kind, folder, 0).await;
        let url = |file| format!("{}?{query}={file}", database.url());
        let refused = rig.run(&format!("outbox install --database {}", url("other.pem"))).await;
        refused.failed(2, "certificate");
        assert!(!refused.stderr.contains(PASSWORD));
        rig.run(&format!("outbox install --database {}", url("ca.pem"))).await.ok();
        let _relay = relay(&rig, &url("ca.pem"), "");
        database.execute(&insert(kind, "")).await;
        emptied(&rig, &database).await;
    }
    assert_eq!(payloads(&rig).await, ["postgres", "mysql"]);
}
