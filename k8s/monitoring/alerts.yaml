# Every pod reports the same numbers about a queue, so each rule takes their maximum.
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
            max by (queue) (ackline_queue_oldest_waiting_seconds) > 600
            unless max by (queue) (ackline_queue_paused) == 1
          for: 5m
          labels: { severity: warning }
          annotations: { summary: Jobs have waited for over 10 minutes. }
        - alert: AcklineNothingRuns
          expr: >-
            max by (queue) (ackline_queue_demand) > 0
            and max by (queue) (ackline_queue_jobs{state="running"}) == 0
            and max by (queue) (increase(ackline_queue_outcomes_total[5m])) == 0
          for: 5m
          labels: { severity: critical }
          annotations: { summary: Jobs could run and no worker takes them. }
        - alert: AcklineJobsDie
          expr: max by (queue) (increase(ackline_queue_outcomes_total{state="dead"}[10m])) > 0
          labels: { severity: warning }
          annotations: { summary: Jobs have died. See ackline dead list. }
        - alert: AcklineJobsDestroyed
          expr: max by (queue) (increase(ackline_queue_destroyed_jobs_total[10m])) > 0
          labels: { severity: critical }
          annotations: { summary: Something trims the stream and has deleted unfinished jobs. }
        - alert: AcklineRedisDown
          expr: max(ackline_redis_up) == 0
          for: 2m
          labels: { severity: critical }
          annotations: { summary: No Ackline pod reaches Redis. }
        - alert: AcklineServeDown
          expr: absent(ackline_queues)
          for: 5m
          labels: { severity: critical }
          annotations: { summary: Without serve no due job wakes workers that are at zero. }
        - alert: AcklineNearMissStream
          expr: max(ackline_near_miss_streams) > 0
          for: 5m
          labels: { severity: warning }
          annotations: { summary: A producer writes to a key that is no queue. The log of serve names it. }
