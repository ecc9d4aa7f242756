//! The manifests agree with the code and with the config file that they ship. KEDA ignores a
//! trigger key that is misspelt, and `scripts/check-manifests` cannot see that.

use serde_json::Value;

use crate::support::install::{Install, pod, variable};
use crate::support::process::Process;
use crate::support::web::Web;
use crate::support::{GATED, Rig, assert_has, until};

const CONFIG: &str = include_str!("../../../k8s/base/ackline.toml");
const WITH_KEDA: [&str; 5] = [
    "keda",
    "keda/tiers",
    "keda/metrics-api",
    "k8s/overlays/managed-redis",
    "k8s/overlays/sidecar",
];

fn keys(object: &Value) -> Vec<&str> {
    let mut keys: Vec<&str> = object
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .filter(|key| *key != "enableTLS")
        .collect();
    keys.sort_unstable();
    keys
}

fn number(text: &Value) -> u64 {
    text.as_str().unwrap().parse().unwrap()
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn each_scaled_object_watches_its_own_deployments_queue_with_thresholds_that_follow_its_slots() {
    let config: Value = toml::from_str(CONFIG).unwrap();
    let slots = config["worker"]["concurrency"].as_u64().unwrap();
    let seconds = |key: &str| {
        humantime::parse_duration(config["worker"][key].as_str().unwrap()).unwrap().as_secs()
    };
    // Handlers are asked to stop kill_after and a second before the grace ends.
    assert!(seconds("grace") > seconds("timeout") + 11);

    for install in WITH_KEDA.into_iter().map(Install::render) {
        assert!(!install.all("ScaledObject").is_empty());
        for scaled in install.all("ScaledObject").into_iter().map(|object| &object["spec"]) {
            let workers = install.named("Deployment", &scaled["scaleTargetRef"]["name"]);
            let queue = variable(workers, "ACKLINE_QUEUE")
                .or(config["worker"]["queues"][0].as_str())
                .unwrap();
            assert!(
                config["queues"][queue].is_object(),
                "serve would not create the group of {queue}"
            );
            assert!(
                workers["spec"]["replicas"].is_null()
                    && pod(workers)["terminationGracePeriodSeconds"].as_u64()
                        > Some(seconds("grace"))
            );
            assert!(scaled["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"].as_u64() > Some(0));
            assert_eq!(
                install.named("ConfigMap", &pod(workers)["volumes"][0]["configMap"]["name"])["data"]
                    ["ackline.toml"],
                CONFIG
            );
            let redis = &install.named(
                "ConfigMap",
                &pod(workers)["containers"][0]["envFrom"][0]["configMapRef"]["name"],
            )["data"];

            match &scaled["triggers"].as_array().unwrap()[..] {
                [demand] => {
                    assert_eq!(
                        (&demand["type"], keys(&demand["metadata"])),
                        (&"metrics-api".into(), vec!["targetValue", "url", "valueLocation"])
                    );
                    let port = &install.named("Service", &"ackline-serve".into())["spec"]["ports"]
                        [0]["port"];
                    assert_eq!(
                        demand["metadata"]["url"],
                        format!(
                            "http://ackline-serve.ackline.svc.cluster.local:{port}/scale/{queue}"
                        )
                    );
                    assert!(
                        number(&demand["metadata"]["targetValue"]) == slots
                            && scaled["fallback"]["replicas"].as_u64() > Some(0)
                    );
                }
                both @ [running, backlog] => {
                    assert_eq!(
                        keys(&running["metadata"]),
                        ["address", "consumerGroup", "pendingEntriesCount", "stream"]
                    );
                    assert_eq!(keys(&backlog["metadata"]), ["address", "stream", "streamLength"]);
                    let thresholds = (
                        number(&running["metadata"]["pendingEntriesCount"]),
                        number(&backlog["metadata"]["streamLength"]),
                    );
                    let expected = match queue {
                        "critical" => (slots / 2, slots),
                        "low" => (slots, slots * 5),
                        _ => (slots * 3 / 4, slots),
                    };
                    assert_eq!((thresholds, &scaled["fallback"]), (expected, &Value::Null));
                    for trigger in both {
                        assert!(
                            trigger["type"] == "redis-streams"
                                && trigger["metadata"]["stream"] == format!("ackline:{{{queue}}}")
                        );
                        assert_eq!(trigger["metadata"]["address"], redis["REDIS_ADDRESS"]);
                        assert_eq!(
                            trigger["metadata"]["enableTLS"] == "true",
                            redis["REDIS_SCHEME"] == "rediss"
                        );
                        install
                            .named("TriggerAuthentication", &trigger["authenticationRef"]["name"]);
                    }
                }
                other => panic!("unexpected triggers: {other:?}"),
            }
        }
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn addresses_and_references_follow_another_namespace_and_a_name_prefix() {
    // Kustomize takes only relative paths.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let root = "../".repeat(folder.path().canonicalize().unwrap().components().count() - 1)
        + env!("CARGO_MANIFEST_DIR");
    for base in ["keda/tiers", "keda/metrics-api"] {
        let overlay = format!(
            "namespace: shop\nnamePrefix: eu-\nresources: [{root}/{base}]\ntransformers: [{root}/k8s/addresses]"
        );
        std::fs::write(folder.path().join("kustomization.yaml"), overlay).unwrap();
        let install = Install::render(folder.path().to_str().unwrap());
        let redis = "eu-redis.shop.svc.cluster.local:6379";
        for scaled in install.all("ScaledObject").into_iter().map(|object| &object["spec"]) {
            let workers = pod(install.named("Deployment", &scaled["scaleTargetRef"]["name"]));
            let variables = &workers["containers"][0]["envFrom"][0]["configMapRef"]["name"];
            assert_eq!(install.named("ConfigMap", variables)["data"]["REDIS_ADDRESS"], redis);
            install.named("ServiceAccount", &workers["serviceAccountName"]);
            for trigger in scaled["triggers"].as_array().unwrap() {
                if trigger["type"] == "metrics-api" {
                    let url = "http://eu-ackline-serve.shop.svc.cluster.local:8080/scale/default";
                    assert_eq!(trigger["metadata"]["url"], url);
                } else {
                    assert_eq!(trigger["metadata"]["address"], redis);
                    install.named("TriggerAuthentication", &trigger["authenticationRef"]["name"]);
                }
            }
        }
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn the_plain_hpa_gives_each_pod_as_many_jobs_as_it_has_slots() {
    let install = Install::render("k8s/overlays/hpa");
    let hpa = &install.all("HorizontalPodAutoscaler")[0]["spec"];
    let (workers, metric) = (
        install.named("Deployment", &hpa["scaleTargetRef"]["name"]),
        &hpa["metrics"][0]["external"],
    );
    assert_eq!(variable(workers, "ACKLINE_CONCURRENCY"), metric["target"]["averageValue"].as_str());
    assert_has(
        include_str!("../../../k8s/overlays/hpa/adapter-values.yaml"),
        &format!("as: {} ", metric["metric"]["name"].as_str().unwrap()),
    );
}

#[tokio::test]
async fn the_shipped_config_runs_with_the_variables_that_the_pods_get() {
    let rig = Rig::start().await;
    rig.redis::<()>(&["CONFIG", "SET", "requirepass", "p@ss/w:rd#"]).await;
    rig.write("ackline.toml", CONFIG);
    let address = format!("127.0.0.1:{}", rig.server.port);
    let in_pod = |args| {
        let variables = [
            ("REDIS_SCHEME", "redis"),
            ("REDIS_ADDRESS", &address),
            ("REDIS_PASSWORD", "p@ss/w:rd#"),
            ("API_KEY", "some-key"),
        ];
        Process::spawn(rig.ackline(args).env_remove("REDIS_URL").envs(variables))
    };
    let _worker = in_pod("worker --listen 127.0.0.1:0");
    in_pod("enqueue default 0 --type sleep --wait").exit().await.ok();
}

/// What KEDA reads for the default triggers and for the metrics-api one.
struct Autoscaler {
    triggers: Vec<Value>,
    serve: Web,
}

impl Autoscaler {
    /// Pending entries, stream length and demand.
    async fn read(&self, rig: &Rig) -> [u64; 3] {
        let text =
            |trigger: usize, key: &str| self.triggers[trigger]["metadata"][key].as_str().unwrap();
        let (pending, ..): (u64, redis::Value, redis::Value, redis::Value) =
            rig.redis(&["XPENDING", text(0, "stream"), text(0, "consumerGroup")]).await;
        let body: Value = serde_json::from_str(
            &self.serve.get(&text(2, "url")[text(2, "url").find("/scale").unwrap()..]).await.1,
        )
        .unwrap();
        [
            pending,
            rig.redis(&["XLEN", text(1, "stream")]).await,
            body[text(2, "valueLocation")].as_u64().unwrap(),
        ]
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn with_no_worker_left_each_kind_of_work_wakes_a_pod_and_next_weeks_job_does_not() {
    let [streams, demand] = ["keda", "keda/metrics-api"].map(|folder| {
        Install::render(folder).all("ScaledObject")[0]["spec"]["triggers"]
            .as_array()
            .unwrap()
            .clone()
    });
    let rig = Rig::start().await;
    let add = async |args: &str| rig.run(&format!("enqueue default {args}")).await.ok();
    let pod = |script: &str| {
        Process::spawn(
            rig.ackline(
                "worker --queue default --lease 1s --backoff 3s --stop-when-empty -- sh -c",
            )
            .arg(script),
        )
    };
    rig.redis::<()>(&["XADD", "ackline:{default}", "*", "delay", "7d"]).await;
    let autoscaler =
        Autoscaler { triggers: [streams, demand].concat(), serve: Web::serve(&rig, "").await };
    until("serve to set the job aside", async || {
        rig.admin.counts("default").await.unwrap().scheduled == 1
    })
    .await;
    assert_eq!(autoscaler.read(&rig).await, [0, 0, 0]);

    let wakes_and_then_rests = async |script: &str| {
        until("the autoscaler to see one job", async || autoscaler.read(&rig).await[1..] == [1, 1])
            .await;
        pod(script).exit().await.ok();
        assert_eq!(autoscaler.read(&rig).await, [0, 0, 0]);
    };
    // A delayed job when it is due, and when its retry is due.
    add("--delay 3s").await;
    until("it to be set aside", async || autoscaler.read(&rig).await == [0, 0, 0]).await;
    wakes_and_then_rests("false").await;
    wakes_and_then_rests("true").await;

    add("").await;
    let mut dead = pod(GATED);
    rig.wait_lines("runs", 1).await;
    dead.kill();
    assert_eq!(autoscaler.read(&rig).await, [1, 1, 1]);
    wakes_and_then_rests("true").await;

    let soon = jiff::Timestamp::from_millisecond(rig.now().await as i64 + 2000)
        .unwrap()
        .strftime("%S %M %H * * *")
        .to_string();
    rig.admin
        .put_schedule(ackline::Schedule::cron("once", soon, "default", ackline::NewJob::default()))
        .await
        .unwrap();
    wakes_and_then_rests("true").await;
    let counts = rig.admin.counts("default").await.unwrap();
    assert_eq!((counts.totals["succeeded"], counts.scheduled), (3, 1));
}
