# Example Prometheus rules. They select by metric name, so the scrape job may have any name.
groups:
  - name: protobridge
    rules:
      - alert: ProtobridgeDown
        expr: absent(protobridge_waits) # Every instance exports it from its start.
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No copy of protobridge answers.

      - alert: ProtobridgeWaiting
        expr: protobridge_waits > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} waits for a server or has paused a topic; its /readyz says which."

      - alert: ProtobridgeStalled
        expr: |
          sum by (topic) (protobridge_lag_records) > 0
          unless sum by (topic) (rate(protobridge_records_total[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has records, and none is being delivered."

      - alert: ProtobridgeFallingBehind
        expr: histogram_quantile(0.95, sum by (le) (rate(protobridge_delay_seconds_bucket[10m]))) > 900
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Rows arrive over 15 minutes late; add copies, or look at the sink's latency.

      # These three counters appear with their first count, which increase() does not see.
      - alert: ProtobridgeRecordsLostToRetention
        expr: |
          increase(protobridge_records_lost_to_retention_total[1h]) > 0
          or (protobridge_records_lost_to_retention_total > 0 unless protobridge_records_lost_to_retention_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "The broker removed records of {{ $labels.topic }} before they were read."

      - alert: ProtobridgeOffsetsReused
        expr: |
          increase(protobridge_records_possibly_repeated_total[1h]) > 0
          or (protobridge_records_possibly_repeated_total > 0 unless protobridge_records_possibly_repeated_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "A broker reused offsets of {{ $labels.topic }}; some records may be stored twice, under two topic ids."

      - alert: ProtobridgeDeadLetters
        expr: |
          increase(protobridge_dead_letters_total[15m]) > 0
          or (protobridge_dead_letters_total > 0 unless protobridge_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} has new dead letters ({{ $labels.cause }}); mend the cause, then run protobridge redrive."

      - alert: ProtobridgeRebalancing
        expr: increase(protobridge_rebalances_total[15m]) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps rebalancing; look for copies that restart or miss their heartbeats."
