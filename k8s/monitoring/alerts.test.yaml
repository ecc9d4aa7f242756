# For `promtool test rules`, which scripts/check-manifests runs. The queues "bad" and "dying" have
# faults, "paused" is old on purpose, and "good" has none.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'ackline_queue_oldest_waiting_seconds{namespace="ackline",pod="ackline-serve-a",queue="bad"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{namespace="ackline",pod="ackline-serve-b",queue="bad"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{namespace="ackline",pod="ackline-serve-a",queue="paused"}', values: 700x20 }
      - { series: 'ackline_queue_oldest_waiting_seconds{namespace="ackline",pod="ackline-serve-a",queue="good"}', values: 5x20 }
      - { series: 'ackline_queue_paused{namespace="ackline",pod="ackline-serve-a",queue="paused"}', values: 1x20 }
      - { series: 'ackline_queue_demand{namespace="ackline",pod="ackline-serve-a",queue="bad"}', values: 9x20 }
      - { series: 'ackline_queue_demand{namespace="ackline",pod="ackline-serve-a",queue="good"}', values: 9x20 }
      - { series: 'ackline_queue_jobs{namespace="ackline",pod="ackline-serve-a",queue="bad",state="running"}', values: 0x20 }
      - { series: 'ackline_queue_jobs{namespace="ackline",pod="ackline-serve-a",queue="good",state="running"}', values: 0x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="bad",state="succeeded"}', values: 3x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="good",state="succeeded"}', values: 0+5x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="good",state="dead"}', values: 2x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="dying",state="dead"}', values: 0+1x20 }
      - { series: 'ackline_queue_destroyed_jobs_total{namespace="ackline",pod="ackline-serve-a",queue="bad"}', values: 0+1x20 }
      - { series: 'ackline_queue_destroyed_jobs_total{namespace="ackline",pod="ackline-serve-a",queue="good"}', values: 4x20 }
      - { series: 'ackline_redis_up{namespace="ackline",pod="ackline-serve-a"}', values: 0x20 }
      - { series: 'ackline_near_miss_streams{namespace="ackline",pod="ackline-serve-a"}', values: 1x20 }
      # Healthy installs, in another namespace and in the same one, must silence nothing.
      - { series: 'ackline_redis_up{namespace="other",pod="ackline-serve-a"}', values: 1x20 }
      - { series: 'ackline_queues{namespace="other",pod="ackline-serve-a"}', values: 1x20 }
      - { series: 'ackline_queues{namespace="ackline",pod="jobs-ackline-serve-a"}', values: 1x20 }
      - { series: 'ackline_queue_paused{namespace="other",pod="ackline-serve-a",queue="bad"}', values: 1x20 }
      - { series: 'ackline_queue_jobs{namespace="ackline",pod="jobs-ackline-serve-a",queue="bad",state="running"}', values: 5x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: AcklineJobsWaitTooLong
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline, queue: bad }
            exp_annotations: { summary: Jobs have waited for over 10 minutes. }
      - eval_time: 15m
        alertname: AcklineNothingRuns
        exp_alerts:
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline, queue: bad }
            exp_annotations: { summary: Jobs could run and no worker takes them. }
      - eval_time: 15m
        alertname: AcklineJobsDie
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline, queue: dying }
            exp_annotations: { summary: Jobs have died. See ackline dead list. }
      - eval_time: 15m
        alertname: AcklineJobsDestroyed
        exp_alerts:
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline, queue: bad }
            exp_annotations: { summary: Something trims the stream and has deleted unfinished jobs. }
      - eval_time: 15m
        alertname: AcklineRedisDown
        exp_alerts:
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline }
            exp_annotations: { summary: No Ackline pod reaches Redis. }
      - eval_time: 15m
        alertname: AcklineServeDown
        exp_alerts:
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline }
            exp_annotations: { summary: Without serve no due job wakes workers that are at zero. }
      - eval_time: 15m
        alertname: AcklineNearMissStream
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline }
            exp_annotations: { summary: A producer writes to a key that is no queue. The log of serve names it. }
  - interval: 1m
    input_series:
      - { series: 'ackline_redis_up{namespace="ackline",pod="ackline-serve-a"}', values: 0x20 }
      - { series: 'ackline_redis_up{namespace="ackline",pod="ackline-serve-b"}', values: 1x20 }
      - { series: 'ackline_queues{namespace="ackline",pod="ackline-serve-a"}', values: 3x20 }
      - { series: 'ackline_near_miss_streams{namespace="ackline",pod="ackline-serve-a"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 15m, alertname: AcklineRedisDown, exp_alerts: [] }
      - { eval_time: 15m, alertname: AcklineServeDown, exp_alerts: [] }
      - { eval_time: 15m, alertname: AcklineNearMissStream, exp_alerts: [] }
  - interval: 1m
    input_series:
      - { series: 'ackline_outbox_lag_seconds{namespace="ackline",pod="ackline-serve-a",outbox="slow"}', values: 0+60x20 }
      - { series: 'ackline_outbox_lag_seconds{namespace="ackline",pod="ackline-serve-a",outbox="well"}', values: 1x20 }
      - { series: 'ackline_outbox_silent_seconds{namespace="ackline",pod="ackline-serve-a",outbox="silent"}', values: 0+60x20 }
      - { series: 'ackline_outbox_silent_seconds{namespace="ackline",pod="ackline-serve-a",outbox="well"}', values: 4x20 }
      - { series: 'ackline_outbox_failing{namespace="ackline",pod="ackline-serve-a",outbox="failing"}', values: 1x20 }
      - { series: 'ackline_outbox_failing{namespace="ackline",pod="ackline-serve-a",outbox="well"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: AcklineOutboxBehind
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline, outbox: slow }
            exp_annotations: { summary: Rows have waited in the outbox for over a minute. }
      - eval_time: 15m
        alertname: AcklineOutboxStopped
        exp_alerts:
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline, outbox: silent }
            exp_annotations: { summary: The outbox has no relay that works. See ackline outbox list. }
          - exp_labels: { severity: critical, install: ackline/ackline, namespace: ackline, outbox: failing }
            exp_annotations: { summary: The outbox has no relay that works. See ackline outbox list. }
  - interval: 1m
    input_series:
      - { series: 'ackline_queue_retries_total{namespace="ackline",pod="ackline-serve-a",queue="failing"}', values: 0+10x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="failing",state="dead"}', values: 0x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="failing",state="succeeded"}', values: 0+20x20 }
      - { series: 'ackline_queue_retries_total{namespace="ackline",pod="ackline-serve-a",queue="well"}', values: 0+10x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="well",state="dead"}', values: 0x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="well",state="succeeded"}', values: 0+90x20 }
      - { series: 'ackline_queue_retries_total{namespace="ackline",pod="ackline-serve-a",queue="quiet"}', values: 0+0.5x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="quiet",state="dead"}', values: 0x20 }
      - { series: 'ackline_queue_outcomes_total{namespace="ackline",pod="ackline-serve-a",queue="quiet",state="succeeded"}', values: 0x20 }
      - { series: 'ackline_queue_throttled{namespace="ackline",pod="ackline-serve-a",queue="held"}', values: 1x20 }
      - { series: 'ackline_queue_throttled{namespace="ackline",pod="ackline-serve-a",queue="well"}', values: 0x12 1 0x7 }
      - { series: 'ackline_redis_memory_ratio{namespace="ackline",pod="ackline-serve-a"}', values: 0.9x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: AcklineHighFailureRate
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline, queue: failing }
            exp_annotations: { summary: A quarter of the attempts fail. See ackline failures. }
      - eval_time: 15m
        alertname: AcklineQueueThrottled
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline, queue: held }
            exp_annotations: { summary: An upstream has held the queue for most of 10 minutes. }
      - eval_time: 15m
        alertname: AcklineRedisMemory
        exp_alerts:
          - exp_labels: { severity: warning, install: ackline/ackline, namespace: ackline }
            exp_annotations: { summary: Redis uses over 80% of its maxmemory. When it is full it refuses new jobs. }
