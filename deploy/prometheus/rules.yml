# Figures from the store are the same on every replica, so they take max. Counters take sum.
groups:
  - name: triagate
    rules:
      - record: model:triagate_paused:max
        expr: max by (model) (triagate_paused)
      - record: model:triagate_drift_alarm:max
        expr: max by (model) (triagate_drift_alarm)
      - record: model:triagate_coverage:max
        expr: max by (model) (triagate_coverage)
      - record: model:triagate_accepted_error:max
        expr: max by (model) (triagate_accepted_error)
      - record: model_decision:triagate_predictions:rate5m
        expr: sum by (model, decision) (rate(triagate_predictions_total[5m]))

      - alert: TriagatePaused
        expr: model:triagate_paused:max == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} is paused, and every case goes to review."

      - alert: TriagateDrift
        expr: model:triagate_drift_alarm:max == 1
        labels: {severity: warning}
        annotations:
          summary: "The cases of {{ $labels.model }} have changed."

      - alert: TriagateCoverageLow
        expr: >
          max by (model) (triagate_coverage_bound{side="high"})
          < max by (model) (triagate_coverage_floor)
        labels: {severity: warning}
        annotations:
          summary: "The sets or intervals of {{ $labels.model }} miss the truth too often."

      - alert: TriagateErrorHigh
        expr: >
          max by (model) (triagate_accepted_error_bound{side="low"})
          > max by (model) (triagate_max_error)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} errs more often than its bound."

      - alert: TriagateGroupErrorHigh
        expr: >
          max by (model, group) (triagate_group_accepted_error_bound{by="site", side="low"})
          > on (model) group_left () max by (model) (triagate_max_error)
        labels: {severity: warning}
        annotations:
          summary: "At {{ $labels.group }}, {{ $labels.model }} errs more often than its bound."

      - alert: TriagateDisputesWaiting
        expr: max by (model) (triagate_labels{state="disputed"}) > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Disputed audits of {{ $labels.model }} have been waiting for a day."

      - alert: TriagateLabelsUnusable
        expr: >
          max by (model) (triagate_labels{state="unusable"})
          > 10 + 0.1 * max by (model) (triagate_labels{state="settled"})
        labels: {severity: warning}
        annotations:
          summary: "Many reads of {{ $labels.model }} give no blind label."

      - alert: TriagateReviewsOverdue
        expr: max by (model) (triagate_review_overdue) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cases of {{ $labels.model }} are past their due time."

      - alert: TriagateNotCertified
        expr: min by (model) (triagate_certified) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is served without an error bound."

      - alert: TriagateMonitorBehind
        expr: max(triagate_monitor_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The monitor is behind the event log."

      - alert: TriagateStoreDown
        expr: >
          count by (instance) (triagate_review_queue_depth != triagate_review_queue_depth)
          > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the case store."

      - alert: TriagateOverloaded
        expr: sum(rate(triagate_requests_total{status="429"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers are being refused with 429."

      - alert: TriagateModelNotLoaded
        expr: triagate_models_not_loaded > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot load a promoted model."

      - alert: TriagateDown
        expr: up{job="triagate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
