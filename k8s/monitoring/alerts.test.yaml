# For `promtool test rules`, which scripts/check-manifests runs. The queues "bad" and "dying" have
# faults, "paused" is old on purpose, and "good" has none.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'ackline_queue_oldest_waiting_seconds{queue="bad",pod="a"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{queue="bad",pod="b"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{queue="paused"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{queue="good"}', values: 5x20 }
      - { series: 'ackline_queue_paused{queue="paused"}', values: 1x20 }
      - { series: 'ackline_queue_demand{queue="bad"}', values: 9x20 }
      - { series: 'ackline_queue_demand{queue="good"}', values: 9x20 }
      - { series: 'ackline_queue_jobs{queue="bad",state="running"}', values: 0x20 }
      - { series: 'ackline_queue_jobs{queue="good",state="running"}', values: 0x20 }
      - { series: 'ackline_queue_outcomes_total{queue="bad",state="succeeded"}', values: 3x20 }
      - { series: 'ackline_queue_outcomes_total{queue="good",state="succeeded"}', values: 0+5x20 }
      - { series: 'ackline_queue_outcomes_total{queue="good",state="dead"}', values: 2x20 }
      - { series: 'ackline_queue_outcomes_total{queue="dying",state="dead"}', values: 0+1x20 }
      - { series: 'ackline_queue_destroyed_jobs_total{queue="bad"}', values: 0+1x20 }
      - { series: 'ackline_queue_destroyed_jobs_total{queue="good"}', values: 4x20 }
      - { series: 'ackline_redis_up{pod="a"}', values: 0x20 }
      - { series: 'ackline_near_miss_streams', values: 1x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: AcklineJobsWaitTooLong
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations: { summary: Jobs have waited for over 10 minutes. }
      - eval_time: 15m
        alertname: AcklineNothingRuns
        exp_alerts:
          - exp_labels: { severity: critical, queue: bad }
            exp_annotations: { summary: Jobs could run and no worker takes them. }
      - eval_time: 15m
        alertname: AcklineJobsDie
        exp_alerts:
          - exp_labels: { severity: warning, queue: dying }
            exp_annotations: { summary: Jobs have died. See ackline dead list. }
      - eval_time: 15m
        alertname: AcklineJobsDestroyed
        exp_alerts:
          - exp_labels: { severity: critical, queue: bad }
            exp_annotations: { summary: Something trims the stream and has deleted unfinished jobs. }
      - eval_time: 15m
        alertname: AcklineRedisDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No Ackline pod reaches Redis. }
      - eval_time: 15m
        alertname: AcklineServeDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Without serve no due job wakes workers that are at zero. }
      - eval_time: 15m
        alertname: AcklineNearMissStream
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: A producer writes to a key that is no queue. The log of serve names it. }
  - interval: 1m
    input_series:
      - { series: 'ackline_redis_up{pod="a"}', values: 0x20 }
      - { series: 'ackline_redis_up{pod="b"}', values: 1x20 }
      - { series: 'ackline_queues', values: 3x20 }
      - { series: 'ackline_near_miss_streams', values: 0x20 }
    alert_rule_test:
      - { eval_time: 15m, alertname: AcklineRedisDown, exp_alerts: [] }
      - { eval_time: 15m, alertname: AcklineServeDown, exp_alerts: [] }
      - { eval_time: 15m, alertname: AcklineNearMissStream, exp_alerts: [] }
