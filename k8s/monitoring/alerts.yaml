# Every pod reports the same numbers about a queue, so each rule takes their maximum.
# Each rule looks at the pods of one install. The chart puts in its own; with kustomize, change them by hand.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ackline
spec:
  groups:
    - name: ackline
      rules:
        - alert: AcklineJobsWaitTooLong
          expr: >-
            max by (namespace, queue) (ackline_queue_oldest_waiting_seconds{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 600
            unless max by (namespace, queue) (ackline_queue_paused{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) == 1
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: Jobs have waited for over 10 minutes. }
        - alert: AcklineNothingRuns
          expr: >-
            max by (namespace, queue) (ackline_queue_demand{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 0
            and max by (namespace, queue) (ackline_queue_jobs{namespace="ackline",pod=~"ackline-(serve|worker)-.*",state="running"}) == 0
            and max by (namespace, queue) (increase(ackline_queue_outcomes_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}[5m])) == 0
          for: 5m
          labels: { severity: critical, install: ackline/ackline }
          annotations: { summary: Jobs could run and no worker takes them. }
        - alert: AcklineJobsDie
          expr: max by (namespace, queue) (increase(ackline_queue_outcomes_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*",state="dead"}[10m])) > 0
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: Jobs have died. See ackline dead list. }
        - alert: AcklineHighFailureRate
          # The failures are at least 10, and at least a third of the successes.
          expr: >-
            max by (namespace, queue) (increase(ackline_queue_retries_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}[10m]))
            + max by (namespace, queue) (increase(ackline_queue_outcomes_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*",state="dead"}[10m]))
            >= clamp_min(max by (namespace, queue) (increase(ackline_queue_outcomes_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*",state="succeeded"}[10m])) / 3, 10)
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: A quarter of the attempts fail. See ackline failures. }
        - alert: AcklineQueueThrottled
          expr: >-
            max by (namespace, queue) (avg_over_time(ackline_queue_throttled{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}[10m])) > 0.5
            or max by (namespace, queue) (avg_over_time(ackline_queue_breaker_open{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}[10m])) > 0.5
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: An upstream has held the queue for most of 10 minutes. }
        - alert: AcklineRedisMemory
          expr: max by (namespace) (ackline_redis_memory_ratio{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 0.8
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: Redis uses over 80% of its maxmemory. When it is full it refuses new jobs. }
        - alert: AcklineJobsDestroyed
          expr: max by (namespace, queue) (increase(ackline_queue_destroyed_jobs_total{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}[10m])) > 0
          labels: { severity: critical, install: ackline/ackline }
          annotations: { summary: Something trims the stream and has deleted unfinished jobs. }
        - alert: AcklineRedisDown
          expr: max by (namespace) (ackline_redis_up{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) == 0
          for: 2m
          labels: { severity: critical, install: ackline/ackline }
          annotations: { summary: No Ackline pod reaches Redis. }
        - alert: AcklineServeDown
          expr: absent(ackline_queues{namespace="ackline",pod=~"ackline-(serve|worker)-.*"})
          for: 5m
          labels: { severity: critical, install: ackline/ackline }
          annotations: { summary: Without serve no due job wakes workers that are at zero. }
        - alert: AcklineNearMissStream
          expr: max by (namespace) (ackline_near_miss_streams{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 0
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: A producer writes to a key that is no queue. The log of serve names it. }
        - alert: AcklineOutboxBehind
          expr: max by (namespace, outbox) (ackline_outbox_lag_seconds{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 60
          for: 5m
          labels: { severity: warning, install: ackline/ackline }
          annotations: { summary: Rows have waited in the outbox for over a minute. }
        - alert: AcklineOutboxStopped
          expr: >-
            min by (namespace, outbox) (ackline_outbox_silent_seconds{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) > 60
            or max by (namespace, outbox) (ackline_outbox_failing{namespace="ackline",pod=~"ackline-(serve|worker)-.*"}) == 1
          for: 2m
          labels: { severity: critical, install: ackline/ackline }
          annotations: { summary: The outbox has no relay that works. See ackline outbox list. }
