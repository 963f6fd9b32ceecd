//! The Deployment reaches the `Recreate` strategy from every earlier one, which the API server does not make easy.

use std::path::Path;

use e2e::objects::*;
use e2e::{Sandbox, ScratchDir, run};

use crate::render::{chart, chart_dir, helm, plain};

/// The strategy of the first release, and that of Stakater's chart, which is none.
fn earlier_strategies() -> [Value; 2] {
    [json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}), Value::Null]
}

fn with_strategy(deployment: &Value, strategy: &Value) -> Value {
    let mut deployment = deployment.clone();
    let spec = deployment["spec"].as_object_mut().unwrap();
    match strategy {
        Value::Null => spec.remove("strategy"),
        strategy => spec.insert("strategy".into(), strategy.clone()),
    };
    deployment.replicas(0)
}

#[test]
fn helm_upgrades_to_recreate_and_rolls_back() {
    for strategy in earlier_strategies() {
        for mode in ["--server-side=true", "--server-side=false"] {
            let s = Sandbox::new();
            let helm =
                |words: &[&str]| run(s.cluster.command(helm()).args(words).args(["-n", &s.home, mode])).success();
            let upgrade = |chart: &Path, high_availability: bool| {
                let values = "reloader.watchGlobally=false,reloader.deployment.replicas=0";
                let values = format!("--set={values},reloader.enableHA={high_availability}");
                helm(&["upgrade", "--install", "ops", chart.to_str().unwrap(), &values]);
                s.api.get("Deployment", &s.home, "ops-reloader")["spec"]["strategy"].clone()
            };
            let old = ScratchDir::new();
            let deployment = with_strategy(chart(&format!("namespace: {}", s.home)).one("Deployment"), &strategy);
            old.write("Chart.yaml", "{apiVersion: v2, name: reloader, version: 0.0.1}");
            std::fs::create_dir(old.join("templates")).unwrap();
            old.write("templates/deployment.yaml", deployment.to_string());
            upgrade(&old, false);

            if strategy.is_null() {
                assert_eq!(upgrade(&chart_dir(), false), earlier_strategies()[0], "{mode}");
            }
            assert_eq!(upgrade(&chart_dir(), false), json!({"type": "Recreate"}), "{mode}");
            assert_eq!(upgrade(&chart_dir(), true)["type"], "RollingUpdate", "{mode}");
            assert_eq!(upgrade(&chart_dir(), false), json!({"type": "Recreate"}), "{mode}");
            helm(&["rollback", "ops", "1"]);
        }
    }
}

#[test]
fn kubectl_upgrades_the_first_releases_manifests() {
    let s = Sandbox::new();
    for (name, mode) in [("client", "--server-side=false"), ("server", "--server-side=true")] {
        let new = plain().one("Deployment").clone().with("/metadata", json!({"name": name})).replicas(0);
        for deployment in [with_strategy(&new, &earlier_strategies()[0]), new] {
            s.cluster.kubectl(&["apply", mode, "-n", &s.home, "-f", "-"], &deployment.to_string()).success();
        }
        assert_eq!(s.api.get("Deployment", &s.home, name)["spec"]["strategy"], json!({"type": "Recreate"}));
    }
}
