//! What the Helm chart renders. `scripts/test-cluster` runs it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::autoscaler::Autoscaler;
use crate::support::install::{Install, pod, variable};
use crate::support::{Rig, assert_has};

fn render(args: &str) -> Install {
    Install::chart(args.split(' ')).unwrap()
}

fn with_values(name: &str) -> Install {
    render(&format!("jobs --namespace shop --values charts/ackline/ci/{name}-values.yaml"))
}

/// Without the members that differ because the chart names things after its release, and passes settings as variables.
fn shape(value: &Value) -> Value {
    const OWN: [&str; 20] = [
        "name",
        "namespace",
        "labels",
        "selector",
        "serviceName",
        "serviceAccountName",
        "checksum/config",
        "address",
        "url",
        "ackline/reads",
        "ackline/address",
        "env",
        "envFrom",
        "volumes",
        "volumeMounts",
        "imagePullPolicy",
        "terminationMessagePolicy",
        "enableServiceLinks",
        "apiVersion",
        "subjects",
    ];
    match value {
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| !OWN.contains(&key.as_str()));
            let shapes = kept.map(|(key, member)| (key.clone(), shape(member)));
            Value::Object(shapes.filter(|(_, shape)| *shape != json!({})).collect())
        }
        Value::Array(items) => {
            items.iter().filter(|item| **item != "--queue=default").map(shape).collect()
        }
        other => other.clone(),
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn the_plain_manifests_have_not_drifted_from_the_charts_defaults() {
    let config: Value = toml::from_str(include_str!("../../../k8s/base/ackline.toml")).unwrap();
    for (folder, trigger) in [("keda", "streams"), ("keda/metrics-api", "demand")] {
        let args =
            format!("ackline --set keda.enabled=true,workerDefaults.autoscaling.trigger={trigger}");
        let (chart, plain) = (render(&args), Install::render(folder));
        for object in plain.0.iter().filter(|object| object["kind"] != "ConfigMap") {
            let (kind, name) =
                (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            let name = match (kind, name) {
                ("TriggerAuthentication", _) => "ackline-keda",
                (_, "redis") => "ackline-redis",
                ("Deployment" | "ScaledObject" | "PodDisruptionBudget", "ackline-worker") => {
                    "ackline-worker-default"
                }
                _ => name,
            };
            assert_eq!(shape(object), shape(chart.named(kind, &name.into())), "{kind} {name}");
        }
        let workers = chart.named("Deployment", &"ackline-worker-default".into());
        let setting =
            |name: &str| variable(workers, &format!("ACKLINE_{}", name.to_uppercase())).unwrap();
        assert_eq!(setting("concurrency"), config["worker"]["concurrency"].to_string());
        for name in ["timeout", "grace"] {
            let plain = config["worker"][name].as_str().unwrap();
            assert_eq!(humantime::parse_duration(setting(name)), humantime::parse_duration(plain));
        }
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn thresholds_follow_the_slots_and_every_grace_follows_the_timeout() {
    let args = "jobs --api-versions keda.sh/v1alpha1 --set workers.default.concurrency=8,workers.default.timeoutSeconds=600,workers.default.pacedRollout=true";
    let install = render(args);
    let scaled = &install.all("ScaledObject")[0]["spec"];
    let workers = install.named("Deployment", &scaled["scaleTargetRef"]["name"]);
    let settings = ["CONCURRENCY", "TIMEOUT", "GRACE"]
        .map(|name| variable(workers, &format!("ACKLINE_{name}")));
    assert_eq!(settings, ["8", "600s", "630s"].map(Some));
    assert_eq!(
        json!([
            pod(workers)["terminationGracePeriodSeconds"],
            workers["spec"]["minReadySeconds"],
            workers["spec"]["replicas"]
        ]),
        json!([640, 600, null])
    );
    let values = [("running", 6), ("running", 7), ("backlog", 8), ("backlog", 9)];
    assert_eq!(values.map(|value| Autoscaler::of(&install).pods_at(&[value])), [1, 2, 1, 2]);
    assert_eq!(pod(install.all("StatefulSet")[0])["terminationGracePeriodSeconds"], 1200);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_rollout_starts_new_pods_first_and_has_a_pace_only_if_it_is_asked_for() {
    let rollout = |args: &str| {
        let install = render(args);
        let spec = &install.named("Deployment", &"jobs-ackline-worker-default".into())["spec"];
        json!([spec["strategy"]["rollingUpdate"]["maxSurge"], spec["minReadySeconds"]])
    };
    assert_eq!(rollout("jobs"), json!(["25%", null]));
    assert_eq!(rollout("jobs --set workerDefaults.pacedRollout=true"), json!([0, 120]));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_short_cooldown_is_refused_only_where_pods_can_go_to_zero() {
    let refusal = |values: &str| {
        let values = values.replace('@', "workers.default.autoscaling.");
        Install::chart(["jobs", "--set=keda.enabled=true", "--set", &values]).err()
    };
    assert_has(refusal("@cooldownSeconds=29").unwrap(), "cooldownSeconds to 30 or more");
    assert_eq!(refusal("@cooldownSeconds=30"), None);
    assert_eq!(refusal("@cooldownSeconds=5,@minReplicas=1"), None);
    assert_eq!(refusal("@cooldownSeconds=5,@enabled=false"), None);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn without_keda_the_replicas_are_fixed() {
    let install = render("jobs");
    assert!(
        install.all("ScaledObject").is_empty() && install.all("TriggerAuthentication").is_empty()
    );
    assert_eq!(
        install.named("Deployment", &"jobs-ackline-worker-default".into())["spec"]["replicas"],
        2
    );
}

/// The backlog trigger's type and metadata, and each parameter of its login, as a value or as SECRET/KEY.
fn backlog_trigger(install: &Install) -> Value {
    let trigger = &install.all("ScaledObject")[0]["spec"]["triggers"][1];
    let login = install.named("TriggerAuthentication", &trigger["authenticationRef"]["name"]);
    let resolve = |reference: &Value| {
        let [parameter, name, key] =
            ["parameter", "name", "key"].map(|member| reference[member].as_str().unwrap());
        let own =
            install.all("Secret").into_iter().find(|secret| secret["metadata"]["name"] == name);
        (
            parameter.to_owned(),
            own.map_or(format!("{name}/{key}").into(), |secret| secret["stringData"][key].clone()),
        )
    };
    let parameters = BTreeMap::from_iter(
        login["spec"]["secretTargetRef"].as_array().unwrap().iter().map(resolve),
    );
    json!([trigger["type"], trigger["metadata"], parameters])
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn kedas_triggers_follow_an_outside_redis() {
    let cases = [
        (
            "managed",
            json!([
                "redis-streams",
                { "address": "redis.example.com:6380", "databaseIndex": "2", "stream": "shop:{default}" },
                { "username": "jobs", "password": "redis-login/password", "tls": "enable",
                  "ca": "redis-tls/ca.crt", "cert": "redis-tls/tls.crt", "key": "redis-tls/tls.key" },
            ]),
        ),
        (
            "sentinel",
            json!([
                "redis-sentinel-streams",
                { "addresses": "one.example.com:26379,two.example.com:26380", "sentinelMaster": "main",
                  "databaseIndex": "1", "stream": "ackline:{default}" },
                { "password": "redis-login/password", "sentinelUsername": "watcher",
                  "sentinelPassword": "redis-login/sentinel-password" },
            ]),
        ),
        (
            "cluster",
            json!([
                "redis-cluster-streams",
                { "addresses": "cluster.example.com:6379", "unsafeSsl": "true", "stream": "ackline:{default}" },
                { "tls": "enable" },
            ]),
        ),
    ];
    for (values, expected) in cases {
        let install = with_values(values);
        assert_eq!(backlog_trigger(&install), expected);
        // The lists are read on the same server, with the same login.
        let triggers = &install.all("ScaledObject")[0]["spec"]["triggers"];
        for (index, name) in [(2, "active"), (3, "paused")] {
            let mut list = triggers[1].clone();
            let stream = list["metadata"].as_object_mut().unwrap().remove("stream").unwrap();
            list["metadata"]["listName"] = format!("{}:{name}", stream.as_str().unwrap()).into();
            list["type"] = list["type"].as_str().unwrap().replace("-streams", "").into();
            list["name"] = name.into();
            assert_eq!(triggers[index], list);
        }
        assert!(install.all("StatefulSet").is_empty());
        let hook = &install.named("Job", &"jobs-ackline-migrate".into())["metadata"]["annotations"];
        assert_eq!(hook["helm.sh/hook"], "pre-install,pre-upgrade");
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn each_worker_has_its_own_image_queues_and_handlers() {
    let install = with_values("pools");
    let worker =
        |name: &str| install.named("Deployment", &format!("jobs-ackline-worker-{name}").into());
    let container = &pod(worker("python"))["containers"][0];
    assert_eq!(container["image"], "example/python-worker:7");
    assert_eq!(
        container["args"],
        json!(["worker", "--pool", "--", "python", "-m", "ackline", "tasks"])
    );
    let check = &pod(install.named("Job", &"jobs-ackline-check-python".into()))["containers"][0];
    assert_eq!([&check["image"], &check["envFrom"]], [&container["image"], &container["envFrom"]]);

    assert_eq!(variable(worker("reports"), "ACKLINE_QUEUE"), Some("urgent:3,bulk:1"));
    assert_eq!(pod(worker("reports"))["automountServiceAccountToken"], false);
    let config = |name: &str| -> Value {
        let map = install.named("ConfigMap", &pod(worker(name))["volumes"][0]["configMap"]["name"]);
        toml::from_str(map["data"]["ackline.toml"].as_str().unwrap()).unwrap()
    };
    assert_eq!(config("reports")["handlers"]["report"]["exec"], json!(["cat"]));
    assert_eq!(
        json!([config("python")["handlers"], config("python")["queues"]]),
        json!([null, { "emails": { "limit": 100 } }])
    );
    assert_eq!(
        json!([
            worker("fixed")["spec"]["replicas"],
            install.all("Deployment").len(),
            install.all("ScaledObject").len()
        ]),
        json!([0, 4, 2])
    );
    let serve = pod(install.named("Deployment", &"jobs-ackline-serve".into()));
    assert_eq!(serve["containers"][0]["args"][1], "--queue=fixed,emails,urgent,bulk");
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_change_of_config_rolls_only_the_pods_that_read_it() {
    let templates = |change: &str| {
        let install =
            render(&format!("jobs --set workers.other.replicas=1 --set-literal {change}"));
        Vec::from_iter(
            install.all("Deployment").iter().map(|each| each["spec"]["template"].clone()),
        )
    };
    let before = templates("config=");
    let rolled =
        |change| templates(change).iter().filter(|template| !before.contains(template)).count();
    assert_eq!((rolled("config=[queues.a]"), rolled("workers.other.config=[worker]")), (3, 1));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn any_release_name_gives_valid_names_that_differ() {
    let valid = regex::Regex::new("^[a-z]([a-z0-9-]{0,50}[a-z0-9])?$").unwrap();
    for release in ["1.2".to_owned(), "a".repeat(53)] {
        let install = render(&format!("{release} --values charts/ackline/ci/pools-values.yaml"));
        let mut seen = std::collections::BTreeSet::new();
        for object in install.0.iter().filter(|object| object["metadata"]["namespace"].is_string())
        {
            let name = object["metadata"]["name"].as_str().unwrap();
            assert!(
                valid.is_match(name) && seen.insert((object["kind"].to_string(), name)),
                "{name}"
            );
        }
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn typos_and_contradictions_are_refused() {
    let cases = [
        ("workers.default.concurency=8", "concurency"),
        ("reddis.url=redis://a", "reddis"),
        ("workers.default.concurrency=0", "concurrency"),
        ("workers.Big_One.replicas=1", "Big_One"),
        ("workers.default=null", "nothing would run jobs"),
        ("ingress.enabled=true", "host"),
        ("ingress.enabled=true,ingress.host=jobs.example.com", "ingress.tlsEndsEarlier"),
        ("workers.default.podDeletionCost=true", "admissionPolicy.enabled"),
        ("workers.default.autoscaling.minReplicas=51", "more than maxReplicas"),
        ("workers.default.resources.limits.cpu=1", "loses its leases"),
        ("workers.default.env[0].name=ACKLINE_GRACE", "Use workers.default.timeoutSeconds"),
        ("config=worker.concurrency=3", "Use workers.default.concurrency"),
        ("config=handlers.slow.timeout='1h 1s'", "timeoutSeconds to 3601"),
        ("config=handlers.slow.timeout='1w'", "timeoutSeconds to 604800"),
        ("workers.default.pool[0]=python", "Set workers.default.concurrency"),
        ("workers.default.resources.requests.memory=0.5Gi", "requests more memory"),
        ("serve.resources.requests.memory=200M", "serve requests more memory"),
        ("workers.default.env[0].name=ACKLINE_PREFIX", "Use the values redis and prefix"),
        ("serve.env[0].name=ACKLINE_REDIS", "Use the values redis and prefix"),
        ("config=prefix='a'", "Use the values redis and prefix"),
        ("config=[unclosed", "not valid TOML"),
        ("workers.default.config=[schedules.a]", "Move it to config"),
        ("redis.url=redis://:hunter2@a", "has a password"),
        ("outbox.url=postgres://app:hunter2@db/shop", "has a password"),
        ("outbox.url=sqlite://app.db", "beside the application"),
        ("outbox.existingSecret=login", "need outbox.url"),
        ("redis.url=redis://a?ssl=true", "with no query"),
        ("redis.url=redis://user@a", "needs redis.existingSecret"),
        ("redis.url=redis://a/1,redis.cluster=true", "0 on a cluster"),
        ("redis.url=redis+sentinel://a", "the primary's name"),
        ("redis.url=redis://a,redis.tls.insecure=true", "starts with rediss"),
        ("redis.url=rediss://a,redis.tls.serverName=b,keda.enabled=true", "trigger to demand"),
    ];
    for (values, message) in cases {
        let refusal = Install::chart(["jobs", "--set", values]).err().expect(values);
        assert_has(&refusal, message);
        assert!(!refusal.contains("hunter2"));
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn the_relay_stays_up_and_reads_its_password_from_a_file() {
    let install = with_values("managed");
    let relay = install.named("Deployment", &"jobs-ackline-outbox".into());
    assert_eq!(relay["spec"]["replicas"], 2);
    assert_eq!(
        variable(relay, "ACKLINE_DATABASE_PASSWORD_FILE"),
        Some("/etc/ackline-database/password")
    );
    assert_has(pod(relay)["volumes"].to_string(), "database-login");
    assert!(!json!(install.all("ScaledObject")).to_string().contains("outbox"));
    assert_eq!(render("jobs").all("Deployment").len(), 2);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_role_comes_only_with_the_policy_that_narrows_it() {
    let rights = |install: Install| {
        let workers = install.all("Deployment").into_iter().map(pod);
        let tokens = workers.filter(|pod| pod["automountServiceAccountToken"] == true).count();
        [install.all("Role").len(), install.all("ValidatingAdmissionPolicyBinding").len(), tokens]
    };
    assert_eq!(rights(render("jobs")), [0, 0, 0]);
    assert_eq!(rights(Install::render("keda")), [0, 0, 0]);
    assert_eq!(rights(render("jobs --set admissionPolicy.enabled=true")), [1, 1, 1]);
    let behind = render(
        "jobs --set ingress.enabled=true,ingress.host=a.example,ingress.tlsEndsEarlier=true",
    );
    assert_eq!(behind.all("Ingress")[0]["spec"]["tls"], Value::Null);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn alerts_and_panels_look_only_at_their_own_install() {
    let install =
        render("jobs --namespace shop --set monitoring.alerts=true,monitoring.dashboard=true");
    let pods = "(jobs-ackline-worker-default|jobs-ackline-serve)-.*";
    for rule in install.all("PrometheusRule")[0]["spec"]["groups"][0]["rules"].as_array().unwrap() {
        let query = rule["expr"].as_str().unwrap();
        let scoped = query.matches(&format!(r#"{{namespace="shop",pod=~"{pods}""#)).count();
        assert_eq!(
            (scoped, &rule["labels"]["install"]),
            (query.matches("ackline_").count(), &json!("shop/jobs"))
        );
    }
    let files =
        install.named("ConfigMap", &"jobs-ackline-grafana".into())["data"].as_object().unwrap();
    let dashboard: Value =
        serde_json::from_str(files.values().next().unwrap().as_str().unwrap()).unwrap();
    let variables =
        dashboard["templating"]["list"].as_array().unwrap().iter().map(|it| &it["query"]);
    assert_eq!(
        Vec::from_iter(variables),
        ["prometheus", "shop", pods, "jobs-ackline-worker-default"]
    );
    assert_ne!(dashboard["uid"], "ackline");
    for panel in dashboard["panels"].as_array().unwrap() {
        for query in
            panel["targets"].as_array().unwrap().iter().map(|it| it["expr"].as_str().unwrap())
        {
            assert!(
                query.contains("$namespace")
                    && (query.contains("$pods") || query.contains("$workers")),
                "{query}"
            );
        }
    }
}

#[tokio::test]
async fn the_charts_test_handler_neither_takes_nor_diverts_a_job_without_a_type() {
    let rig = Rig::start().await;
    let config = "handlers.'ackline.test'.exec = ['true']";
    let id = rig.xadd(&[("payload", "1")]).await;
    let worker = rig.configured_worker("", config, &[]);
    rig.wait_state(&id, ackline::State::Retrying).await;
    worker.terminate().await;

    let _worker = rig.configured_worker("", &format!("{config}\nhandlers.own.exec = ['cat']"), &[]);
    assert_eq!(rig.success(&rig.xadd(&[("payload", "2")]).await, 1).await, 2);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn an_image_without_a_handler_gets_no_test_handler_that_would_hide_that() {
    let install = render("jobs --set workers.shop.image.repository=example/shop");
    let has_test_handler = |name: &str| {
        let map = install.named("ConfigMap", &format!("jobs-ackline-check-{name}").into());
        map["data"]["ackline.toml"].as_str().unwrap().contains("ackline.test")
    };
    assert_eq!(["default", "shop"].map(has_test_handler), [true, false]);
}
