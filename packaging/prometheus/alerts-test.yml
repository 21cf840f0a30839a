# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - name: a finding alerts while it is open, with its own severity
    interval: 1m
    input_series:
      - series: fabwatch_finding{instance="a",kind="bad_cable",severity="critical",guid="0x1",port="7",name="leaf3",peer="cn43"}
        values: _ 1 1 stale
      - series: fabwatch_finding_info{instance="a",kind="bad_cable",guid="0x1",port="7",name="leaf3",summary="It had errors.",advice="Reseat it."}
        values: _ 1 1 stale
      - series: fabwatch_finding{instance="a",kind="no_subnet_manager",severity="warning"}
        values: _ _ _ 1 stale
    alert_rule_test:
      - { alertname: FabricFinding, eval_time: 0m }
      - alertname: FabricFinding
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: a, kind: bad_cable, severity: critical, guid: "0x1", port: "7", name: leaf3, peer: cn43 }
            exp_annotations:
              summary: It had errors.
              description: Reseat it.
      - alertname: FabricFinding
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, kind: no_subnet_manager, severity: warning }
            exp_annotations:
              summary: no_subnet_manager
              description: The evidence and the next step are in /api/v1/findings on a.
      - { alertname: FabricFinding, eval_time: 4m }

  - name: a collector that goes or hangs alerts, and one that restarts or has lost its port does not
    interval: 1m
    input_series:
      - { series: 'fabwatch_up{instance="gone"}', values: 1 1 stale }
      - { series: 'fabwatch_up{instance="restarted"}', values: 1 1 stale 1x20 }
      - { series: 'fabwatch_sweep_timestamp_seconds{instance="restarted"}', values: 0+60x20 }
      - { series: 'fabwatch_sweep_interval_seconds{instance="restarted"}', values: 10x20 }
      - { series: 'fabwatch_up{instance="hung"}', values: 1x20 }
      - { series: 'fabwatch_sweep_timestamp_seconds{instance="hung"}', values: 0x20 }
      - { series: 'fabwatch_sweep_interval_seconds{instance="hung"}', values: 10x20 }
      - { series: 'fabwatch_up{instance="lost"}', values: 0x20 }
      - { series: 'fabwatch_sweep_timestamp_seconds{instance="lost"}', values: 0x20 }
      - { series: 'fabwatch_sweep_interval_seconds{instance="lost"}', values: 10x20 }
    alert_rule_test:
      - { alertname: FabwatchGone, eval_time: 4m }
      - alertname: FabwatchGone
        eval_time: 8m
        exp_alerts:
          - exp_labels: { instance: gone, severity: critical }
            exp_annotations: { summary: "No metrics come from gone, so its fabric is not watched." }
      - alertname: FabwatchSweepsStopped
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: hung, severity: critical }
            exp_annotations: { summary: hung serves an old sweep. }

  - name: trouble that lasts alerts, and a single slip does not
    interval: 1m
    input_series:
      - { series: 'fabwatch_sweeps_total{instance="ill"}', values: 0+3x30 }
      - { series: 'fabwatch_sweeps_missed_total{instance="ill"}', values: 0+3x30 }
      - { series: 'fabwatch_storage_failures_total{instance="ill"}', values: 0+3x30 }
      - { series: 'fabwatch_remote_write_samples_total{instance="ill",destination="d",outcome="dropped"}', values: 0+9x30 }
      - { series: 'fabwatch_webhook_retries_total{instance="ill",destination="d"}', values: 0+9x30 }
      - { series: 'fabwatch_sweeps_total{instance="well"}', values: 0+6x30 }
      - { series: 'fabwatch_sweeps_missed_total{instance="well"}', values: 0x17 1x12 }
      - { series: 'fabwatch_storage_failures_total{instance="well"}', values: 0x17 1x12 }
      - { series: 'fabwatch_remote_write_samples_total{instance="well",destination="d",outcome="sent"}', values: 0+9x30 }
      - { series: 'fabwatch_webhook_retries_total{instance="well",destination="d"}', values: 0x17 1x12 }
    alert_rule_test:
      - alertname: FabwatchSweepsMissed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: ill, severity: warning }
            exp_annotations: { summary: "ill cannot keep its interval. Lengthen it, or look for slow nodes." }
      - alertname: FabwatchStorageFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: ill, severity: warning }
            exp_annotations: { summary: ill cannot write its history. Its log says why. }
      - alertname: FabwatchSamplesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: ill, severity: warning, destination: d, outcome: dropped }
            exp_annotations: { summary: Samples for d were dropped. }
      - alertname: FabwatchWebhookFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: ill, severity: warning, destination: d }
            exp_annotations: { summary: Findings do not reach d. }
