# For the prometheus-adapter chart: gives the autoscaler each pod's backlog. It is averaged, since
# one scrape may catch a burst or a gap.
rules:
  custom:
    - seriesQuery: triagate_inference_backlog{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
