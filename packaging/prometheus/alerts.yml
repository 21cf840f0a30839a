groups:
  - name: fabwatch
    rules:
      # fabwatch has confirmed the finding and will hold it, so there is nothing to wait for. The
      # series gives the alert its severity.
      - alert: FabricFinding
        expr: fabwatch_finding == 1
        annotations:
          # The words are looked up, since as labels of the alert they would restart it when they change.
          summary: >-
            {{- with printf "fabwatch_finding_info{instance=%q,kind=%q,guid=%q,port=%q,name=%q}"
            $labels.instance $labels.kind $labels.guid $labels.port $labels.name | query }}
            {{- . | first | label "summary" }}
            {{- else }}{{ $labels.kind }}
            {{- if $labels.guid }} at {{ or $labels.name $labels.guid }}{{ end }}
            {{- if $labels.port }} port {{ $labels.port }}{{ end }}
            {{- if $labels.peer }}, to {{ $labels.peer }}{{ end }}{{ end }}
          description: >-
            {{- with printf "fabwatch_finding_info{instance=%q,kind=%q,guid=%q,port=%q,name=%q}"
            $labels.instance $labels.kind $labels.guid $labels.port $labels.name | query }}
            {{- . | first | label "advice" }}
            {{- else }}The evidence and the next step are in /api/v1/findings on {{ $labels.instance }}.{{ end }}

      # Unlike `up`, this works with remote write too.
      - alert: FabwatchGone
        expr: max_over_time(fabwatch_up[1d]) unless fabwatch_up
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No metrics come from {{ $labels.instance }}, so its fabric is not watched.

      - alert: FabwatchSweepsStopped
        expr: >-
          (time() - fabwatch_sweep_timestamp_seconds > 5 * fabwatch_sweep_interval_seconds + 300)
          and fabwatch_up == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} serves an old sweep."

      - alert: FabwatchSweepsMissed
        expr: increase(fabwatch_sweeps_missed_total[15m]) > increase(fabwatch_sweeps_total[15m]) / 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot keep its interval. Lengthen it, or look for slow nodes."

      - alert: FabwatchStorageFailing
        expr: increase(fabwatch_storage_failures_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write its history. Its log says why."

      - alert: FabwatchSamplesLost
        expr: increase(fabwatch_remote_write_samples_total{outcome!="sent"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Samples for {{ $labels.destination }} were {{ $labels.outcome }}.

      - alert: FabwatchWebhookFailing
        expr: >-
          increase(fabwatch_webhook_retries_total[5m]) > 0
          or ignoring (outcome) increase(fabwatch_webhook_alerts_total{outcome!="sent"}[30m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Findings do not reach {{ $labels.destination }}.
