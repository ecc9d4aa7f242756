//! The manifests agree with the code and with the config file that they ship. KEDA ignores a
//! trigger key that is misspelt, and `scripts/check-manifests` cannot see that.

use serde_json::Value;

use super::autoscaler::{Autoscaler, redis_command};
use crate::support::install::{Install, pod, variable};
use crate::support::process::Process;
use crate::support::{Rig, assert_has};

const CONFIG: &str = include_str!("../../../k8s/base/ackline.toml");
const WITH_KEDA: [&str; 5] = [
    "keda",
    "keda/tiers",
    "keda/metrics-api",
    "k8s/overlays/managed-redis",
    "k8s/overlays/sidecar",
];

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

            let autoscaler = Autoscaler(scaled.clone());
            assert!(autoscaler.triggers().all(|(name, _)| autoscaler.pods_without(name) == 1));
            match &scaled["triggers"].as_array().unwrap()[..] {
                [demand] => {
                    assert_eq!(redis_command(demand), None);
                    let pods = |value| autoscaler.pods_at(&[("demand", value)]);
                    assert_eq!([0, 1, slots, slots + 1].map(pods), [0, 1, 1, 2]);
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
                triggers => {
                    let read = triggers.iter().map(|it| redis_command(it).unwrap().join(" "));
                    let stream = format!("ackline:{{{queue}}}");
                    let commands = [
                        format!("XPENDING {stream} workers"),
                        format!("XLEN {stream}"),
                        format!("SCARD {stream}:active"),
                        format!("SCARD {stream}:paused"),
                    ];
                    assert_eq!(Vec::from_iter(read), commands);
                    assert!(scaled["fallback"].is_null());

                    let (running, backlog) = match queue {
                        "critical" => (slots / 2, slots),
                        "low" => (slots, slots * 5),
                        _ => (slots * 3 / 4, slots),
                    };
                    for (name, most) in [("running", running), ("backlog", backlog)] {
                        let pods = |value| autoscaler.pods_at(&[(name, value)]);
                        assert_eq!([0, 1, most, most + 1].map(pods), [0, 1, 1, 2], "{name}");
                    }
                    for active in [0, 1] {
                        let paused =
                            [("paused", 1), ("backlog", 2000), ("running", 99), ("active", active)];
                        assert_eq!(autoscaler.pods_at(&paused), active);
                    }
                    for trigger in triggers {
                        assert_eq!(trigger["metadata"]["address"], redis["REDIS_ADDRESS"]);
                        assert_eq!(
                            trigger["metadata"]["enableTLS"] == "true",
                            redis["REDIS_SCHEME"] == "rediss"
                        );
                        install
                            .named("TriggerAuthentication", &trigger["authenticationRef"]["name"]);
                    }
                }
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
        let service = variable(install.all("StatefulSet")[0], "SERVICE");
        assert_eq!(service, Some("eu-redis"));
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
