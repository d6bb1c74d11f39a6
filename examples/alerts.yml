# Prometheus alert rules for walclock. List this file under rule_files, and name the scrape job "walclock".
groups:
  - name: walclock
    rules:
      - alert: WalclockDown
        expr: up{job="walclock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "walclock on {{ $labels.instance }} is unreachable"
          description: Start walclock. Until then the source retains WAL; `walclock status` with the same arguments shows how much.

      - alert: WalclockFailed
        expr: walclock_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} has failed with a fatal error"
          description: "`walclock status` gives the cause and the remedy."

      # An average, since a connector that retries may be healthy for a moment between attempts.
      - alert: WalclockNotFlowing
        expr: avg_over_time(walclock_healthy[3m]) < 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} is stalled, or cannot reach a server"
          description: "`walclock status` names the server and what to look for there."

      - alert: WalclockLate
        expr: walclock_lag_seconds > 60 and on (instance, connector) walclock_state{state="streaming"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanizeDuration }} behind"
          description: Throughput is below the source's write rate. Check the destination's load.

      - alert: WalclockSlotHoldsMuchWAL
        expr: walclock_slot_retained_bytes > 10 * 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Slot {{ $labels.slot }} retains {{ $value | humanize1024 }}B of WAL on the source"
          description: Resume replication, end the source's oldest transaction, or remove the slot with `walclock teardown`.

      - alert: WalclockSlotNearItsLimit
        expr: walclock_slot_headroom_bytes < walclock_slot_retained_bytes / 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Slot {{ $labels.slot }} has used three quarters of max_slot_wal_keep_size"
          description: Resume replication or raise the limit. If it is exceeded, every table must be re-snapshotted.

      - alert: WalclockSlotLost
        expr: walclock_slot_lost == 1
        labels: {severity: critical}
        annotations:
          summary: "The source has invalidated slot {{ $labels.slot }}"
          description: Start once with snapshot.mode=when_needed, which re-snapshots every table.

      - alert: WalclockNullsValues
        expr: increase(walclock_nulled_values_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} stores NULL for values that its target cannot hold"
          description: Widen the columns, then run `walclock verify --repair`.
