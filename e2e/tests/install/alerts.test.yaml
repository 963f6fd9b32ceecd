# Unit tests of the alert rules, for `promtool test rules`. Each check lists all that fires at that time.
rule_files: [../../../manifests/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a leader, a standby, one failed write and an hour's hold are all in order
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r", pod="a"}', values: 1x200}
      - {series: 'reloader_leader{job="r", pod="b"}', values: 0x200}
      - {series: 'reloader_state_stored{job="r"}', values: 1x200}
      - {series: 'reloader_watch_healthy{job="r", resource="secrets"}', values: 1x200}
      - {series: 'reloader_reload_executed_total{job="r", success="false"}', values: 0x5 1x200}
      - {series: 'reloader_pending_workloads{job="r", reason="hold"}', values: 1x200}
      - {series: 'reloader_pending_workloads{job="r", reason="retry"}', values: 0x200}
      - {series: 'reloader_oldest_pending_seconds{job="r"}', values: 0+60x200}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: []
      - expr: *firing
        eval_time: 2h
        exp_samples: []

  - name: nothing is scraped
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ReloaderDown"}', value: 1}]

  - name: one install has no leader, though another has
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_leader{job="other"}', values: 1x5 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReloaderHasNoLeader"}', value: 1}]

  - name: a watch stays broken
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_watch_healthy{job="r", resource="secrets"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReloaderWatchUnhealthy"}', value: 1}]

  - name: the leader cannot store its state, which a standby does not hide
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_state_stored{job="r", pod="a"}', values: 0x20}
      - {series: 'reloader_state_stored{job="r", pod="b"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ReloaderStateNotStored"}', value: 1}]

  - name: writes keep failing
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_reload_executed_total{job="r", success="false"}', values: 0+2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReloaderReloadsFailing"}', value: 1}]

  - name: a rollout fails and halts the rest, until the config is mended
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_rollouts_failed_total{job="r"}', values: 0x5 1x60}
      - {series: 'reloader_pending_workloads{job="r", reason="halted"}', values: 0x5 3x20 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="ReloaderRolloutFailed"}', value: 1}, {labels: '{alertname="ReloaderChangeHalted"}', value: 1}]
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: a source flaps, with a gap after each reload
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_pending_workloads{job="r", reason="throttled"}', values: 1x9 0 1x9 0 1x9 0 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="ReloaderSourceFlapping"}', value: 1}]

  - name: a disruption budget blocks a restart for over an hour
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_pending_workloads{job="r", reason="disruption_budget"}', values: 1x90}
      - {series: 'reloader_oldest_pending_seconds{job="r"}', values: 0+60x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 55m
        exp_samples: []
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="ReloaderReloadStuck"}', value: 1}]

  - name: a hold passes a week
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - {series: 'reloader_pending_workloads{job="r", reason="hold"}', values: 1x60}
      - {series: 'reloader_oldest_pending_seconds{job="r"}', values: 604000+60x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="ReloaderReloadForgotten"}', value: 1}]

  - name: each troubled workload is named in its own namespace, with or without honorLabels
    interval: 1m
    input_series:
      - {series: 'reloader_leader{job="r"}', values: 1x200}
      - series: 'reloader_workload_state{job="r", namespace="shop", kind="Deployment", name="web", state="failed"}'
        values: 1x10 stale
      - series: 'reloader_workload_state{job="r", namespace="reloader", exported_namespace="bank", kind="Deployment", name="api", state="halted"}'
        values: 1x10 stale
      - series: 'reloader_workload_state{job="r", namespace="shop", kind="StatefulSet", name="db", state="stalled"}'
        values: 1x60
      - series: 'reloader_workload_state{job="r", namespace="shop", kind="DaemonSet", name="agent", state="throttled"}'
        values: 1x9 stale 1x9 stale 1x9 stale 1x9
    promql_expr_test:
      - expr: &named count by (alertname, namespace, name) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ReloaderWorkloadFailed", namespace="shop", name="web"}', value: 1}
          - {labels: '{alertname="ReloaderWorkloadHalted", namespace="bank", name="api"}', value: 1}
      - expr: *named
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="ReloaderWorkloadStalled", namespace="shop", name="db"}', value: 1}
          - {labels: '{alertname="ReloaderWorkloadThrottled", namespace="shop", name="agent"}', value: 1}
