# Where `stowd admin status` reports the same trouble, it has the same threshold.
groups:
  - name: stowd-server
    rules:
      - alert: StowdDown
        expr: up{job=~".*stowd.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The server or its database is down, or the scraper's key is refused. See the target's last error.
      - alert: StowdRequestsFailing
        expr: |-
          sum without (api, status) (rate(stowd_requests_total{status=~"5.."}[5m]))
            / sum without (api, status) (rate(stowd_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests"
          description: See `stowd admin trace --notable`.
      - alert: StowdCertificateExpiring
        expr: |-
          stowd_certificate_expiry_time_seconds - time() < clamp_max(
            (stowd_certificate_expiry_time_seconds - stowd_certificate_start_time_seconds) / 4, 14 * 86400)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} is near its end"
          description: Put a new one in tls.cert, or restart if it is self-signed.
      - alert: StowdCertificateAboutToExpire
        expr: |-
          stowd_certificate_expiry_time_seconds - time() < clamp_max(
            (stowd_certificate_expiry_time_seconds - stowd_certificate_start_time_seconds) / 10, 3 * 86400)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} has expired or is about to"
          description: Put a new one in tls.cert, or restart if it is self-signed.
      - alert: StowdLoggerDown
        expr: stowd_logger_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver to {{ $labels.logger }}"
          description: Bring its endpoint back before the queue is full.
      - alert: StowdAuditEntriesLost
        expr: increase(stowd_logger_dropped_total{logger=~"logger[.]audit[.].*"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost entries for {{ $labels.logger }}"
          description: Find out why its endpoint was down, slow or rejecting them.

  - name: stowd-storage
    rules:
      - alert: StowdDriveOut
        expr: stowd_drive_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The drive {{ $labels.path }} of {{ $labels.instance }} is out"
          description: Mount it again, or put in a blank one and run `stowd admin drives replace`.
      - alert: StowdPoolWithoutRedundancy
        expr: stowd_pool_drives_out >= stowd_pool_parity and stowd_pool_drives_out > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} of {{ $labels.instance }} has as many drives out as it has parity, or more"
          description: Bring drives back or replace them now.
      - alert: StowdRemotePoolDown
        expr: stowd_remote_pool_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store of the pool {{ $labels.pool }}"
          description: Check the store and the network to it.
      - alert: StowdSpaceLow
        expr: stowd_capacity_free_bytes / stowd_capacity_bytes < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} of its space free"
          description: See what holds it in `stowd admin usage`, or add space.
      - alert: StowdSpaceExhausted
        expr: stowd_capacity_exhausted == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }} on {{ $labels.instance }} is full and takes no new objects"
          description: Delete objects, or add space.
      - alert: StowdObjectsDamaged
        expr: stowd_scrub_damaged_objects > 0
        labels: {severity: critical}
        annotations:
          summary: "The last scrub of {{ $labels.instance }} found damaged objects"
          description: See `stowd admin scrub --status`, upload again or delete what it names, and scrub again.
      - alert: StowdHealIncomplete
        expr: stowd_heal_failed_blobs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last heal of {{ $labels.instance }} could not repair every blob"
          description: Bring back any drive that is out, and run `stowd admin heal` again.
      - alert: StowdBackupOverdue
        expr: stowd_backup_overdue > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has missed two scheduled backups"
          description: See the log for the cause, and check backup.folder.

  - name: stowd-delivery
    rules:
      - alert: StowdEventTargetDown
        expr: stowd_events_target_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver events to {{ $labels.target }}"
          description: See its last error in `stowd admin events`.
      - alert: StowdEventsLagging
        expr: stowd_events_oldest_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.instance }} have waited {{ $value | humanizeDuration }} for {{ $labels.target }}"
          description: Make the target faster, or send it fewer events.
      - alert: StowdEventBacklogNearLimit
        expr: stowd_events_backlog_ratio > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is about to drop events for {{ $labels.target }}"
          description: Bring the target back, or raise events.backlogLimit.
      - alert: StowdDeadLetters
        expr: stowd_events_dead_letters > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has rejected events of {{ $labels.instance }}"
          description: Run `stowd admin events retry` or `discard`.
      - alert: StowdReplicationTargetDown
        expr: stowd_replication_target_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot replicate {{ $labels.bucket }} to {{ $labels.target }}"
          description: See the last error in `stowd admin replication status`.
      - alert: StowdReplicationLagging
        expr: stowd_replication_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is {{ $value | humanizeDuration }} behind {{ $labels.bucket }} on {{ $labels.instance }}"
          description: Check the bandwidth to the target.
      - alert: StowdReplicationFailing
        expr: stowd_replication_set_aside > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Versions of {{ $labels.bucket }} on {{ $labels.instance }} keep failing to reach {{ $labels.target }}"
          description: See `stowd admin replication failed`.
      - alert: StowdSiteProblems
        expr: stowd_site_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is out of step with another site"
          description: See `stowd admin site status`.
