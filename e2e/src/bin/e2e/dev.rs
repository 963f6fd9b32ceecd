//! The demo's cluster, left running to play with.

use std::thread::sleep;
use std::time::Duration;

/// Runs until Ctrl-C, after which the harness's watchdogs clean up, or until the controller ends.
pub fn run<'a>(flags: impl Iterator<Item = &'a String>) {
    let s = crate::demo::stage();
    let controller = s.controller().cluster_wide().args(flags).start();
    let kubectl = e2e::kubectl_bin();
    println!(
        r#"
In another terminal:

  export KUBECONFIG={} PATH={}:$PATH
  kubectl -n demo patch configmap settings -p '{{"data":{{"colour":"green"}}}}'
  kubectl -n demo get pods
  kubectl -n demo get events --field-selector reason=Reloaded
  curl http://127.0.0.1:{}/metrics

Ctrl-C ends it all. The controller's log follows.
"#,
        s.cluster.kubeconfig().display(),
        kubectl.parent().unwrap_or(&kubectl).display(),
        controller.port,
    );
    let mut shown = 0;
    loop {
        let log = controller.log();
        let whole_lines = log.rfind('\n').map_or(0, |end| end + 1);
        print!("{}", &log[shown..whole_lines]);
        shown = whole_lines;
        controller.assert_running();
        sleep(Duration::from_millis(300));
    }
}
