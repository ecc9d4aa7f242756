# Values for prometheus-adapter's Helm chart. Several pods report the same number, hence `max`.
rules:
  external:
    - seriesQuery: 'ackline_queue_demand{namespace!="",queue!=""}'
      resources:
        overrides:
          namespace: { resource: namespace }
      name: { as: ackline_queue_depth }
      metricsQuery: max by (queue) (<<.Series>>{<<.LabelMatchers>>})
