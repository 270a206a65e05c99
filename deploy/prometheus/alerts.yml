groups:
  - name: tenantbleed
    rules:
      # The value, not its increase: a leak may come before the first scrape.
      # The window keeps the alert up after the run, and its series, have ended.
      - alert: TenantbleedLeak
        expr: |
          sum without (surface, scenario, known) (
            max_over_time(tenantbleed_leaks_total{known="false"}[15m])
          ) > 0
        labels:
          urgency: page  # `severity` is the finding's own
        annotations:
          summary: "A {{ $labels.severity }} finding (boundary: {{ $labels.boundary }})"
          description: "The run's directory has the evidence and a replay file."

      # Lately, for a soak that goes blind; in all, for a run that was blind before its first scrape.
      - alert: TenantbleedBlind
        expr: |
          rate(tenantbleed_controlled_probes_total[5m]) < rate(tenantbleed_probes_total[5m]) / 2
          or rate(tenantbleed_controlled_probes_total[5m]) < rate(tenantbleed_failed_controls_total[5m])
          or tenantbleed_controlled_probes_total < tenantbleed_probes_total / 2
        for: 2m
        labels:
          urgency: warn
        annotations:
          summary: "{{ $labels.scenario }} could not see a leak if there were one"
          description: "Owners cannot find their own data, or probes get no answer. Run `tenantbleed check`."

      # The second half is for a worker lost before the first scrape.
      - alert: TenantbleedWorkerLost
        expr: |
          increase(tenantbleed_workers_lost_total[15m]) > 0
          or (
            max_over_time(tenantbleed_workers_lost_total[15m]) > 0
            unless tenantbleed_workers_lost_total offset 15m
          )
        labels:
          urgency: warn
        annotations:
          summary: "A worker died or hung"
          description: "The run's report says whether its episodes were run again."
