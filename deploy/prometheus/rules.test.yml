# promtool test rules rules.test.yml
rule_files: [rules.yml]
tests:
  - name: All is well for ten minutes, and then nothing is
    interval: 1m
    input_series:
      - series: 'triagate_paused{model="m",instance="a"}'
        values: 0x10 1x1500
      - series: 'triagate_paused{model="m",instance="b"}'
        values: 0x10 1x1500
      - series: 'triagate_drift_alarm{model="m"}'
        values: 0x10 1x1500
      - series: 'triagate_coverage_bound{model="m",side="high"}'
        values: 0.94x10 0.9x1500
      - series: 'triagate_coverage_floor{model="m"}'
        values: 0.93x10 0.93x1500
      - series: 'triagate_group_accepted_error_bound{model="m",by="site",group="north",side="low"}'
        values: 0.01x10 0.03x1500
      - series: 'triagate_accepted_error_bound{model="m",side="low"}'
        values: 0.01x10 0.03x1500
      - series: 'triagate_max_error{model="m"}'
        values: 0.02x10 0.02x1500
      - series: 'triagate_labels{model="m",state="disputed"}'
        values: 0x10 2x1500
      - series: 'triagate_labels{model="m",state="unusable"}'
        values: 15x10 25x1500
      - series: 'triagate_labels{model="m",state="settled"}'
        values: 100x10 100x1500
      - series: 'triagate_review_overdue{model="m"}'
        values: 0x10 3x1500
      - series: 'triagate_certified{model="m"}'
        values: 1x10 0x1500
      - series: 'triagate_monitor_lag_seconds'
        values: 1x10 90x1500
      - series: 'triagate_review_queue_depth{instance="a"}'
        values: 4x10 NaN NaN NaN NaN
      - series: 'up{job="triagate",instance="a"}'
        values: 1x10 0x1500
      - series: 'triagate_requests_total{route="/predict",status="429"}'
        values: 0x10 600+600x30
      - series: 'triagate_models_not_loaded{instance="a"}'
        values: 0x10 1x30
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: TriagatePaused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, severity: critical}
            exp_annotations: {summary: "m is paused, and every case goes to review."}
      - alertname: TriagateDrift
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "The cases of m have changed."}
      - alertname: TriagateCoverageLow
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "The sets or intervals of m miss the truth too often."}
      - alertname: TriagateErrorHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, severity: critical}
            exp_annotations: {summary: "m errs more often than its bound."}
      - alertname: TriagateGroupErrorHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, group: north, severity: warning}
            exp_annotations: {summary: "At north, m errs more often than its bound."}
      - alertname: TriagateDisputesWaiting
        eval_time: 25h
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "Disputed audits of m have been waiting for a day."}
      - alertname: TriagateLabelsUnusable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "Many reads of m give no blind label."}
      - alertname: TriagateReviewsOverdue
        eval_time: 26m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "Cases of m are past their due time."}
      - alertname: TriagateNotCertified
        eval_time: 16m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations: {summary: "m is served without an error bound."}
      - alertname: TriagateMonitorBehind
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The monitor is behind the event log."}
      - alertname: TriagateStoreDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a cannot reach the case store."}
      - alertname: TriagateOverloaded
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Callers are being refused with 429."}
      - alertname: TriagateModelNotLoaded
        eval_time: 14m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a cannot load a promoted model."}
      - alertname: TriagateDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, job: triagate, severity: critical}
            exp_annotations: {summary: "a does not answer Prometheus."}
