# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: the first leak alerts, and the alert outlasts the run
    interval: 1m
    input_series:
      - series: &leaks tenantbleed_leaks_total{boundary="tenant", surface="search", scenario="context-bleed", severity="critical", known="false"}
        values: 0 0 0 1 stale
    alert_rule_test:
      - {alertname: TenantbleedLeak, eval_time: 2m, exp_alerts: []}
      - alertname: TenantbleedLeak
        eval_time: 3m
        exp_alerts: &leak
          - exp_labels: {boundary: tenant, severity: critical, urgency: page}
            exp_annotations:
              summary: "A critical finding (boundary: tenant)"
              description: "The run's directory has the evidence and a replay file."
      - {alertname: TenantbleedLeak, eval_time: 15m, exp_alerts: *leak}
      - {alertname: TenantbleedLeak, eval_time: 20m, exp_alerts: []}

  - name: a leak from before the first scrape alerts
    interval: 1m
    input_series:
      - {series: *leaks, values: 1x5}
    alert_rule_test:
      - {alertname: TenantbleedLeak, eval_time: 0m, exp_alerts: *leak}

  - name: a known finding is silent
    interval: 1m
    input_series:
      - series: tenantbleed_leaks_total{boundary="user", severity="high", known="true"}
        values: 0+5x5
    alert_rule_test:
      - {alertname: TenantbleedLeak, eval_time: 5m, exp_alerts: []}

  - name: a healthy hour with a few failed controls is silent, and then the run goes blind
    interval: 1m
    input_series:
      - {series: &probes 'tenantbleed_probes_total{scenario="user-isolation"}', values: 0+100x70}
      - {series: &controlled 'tenantbleed_controlled_probes_total{scenario="user-isolation"}', values: 0+98x60 5880x9}
      - {series: &failed 'tenantbleed_failed_controls_total{scenario="user-isolation"}', values: 0+1x60 110+50x9}
    alert_rule_test:
      - {alertname: TenantbleedBlind, eval_time: 60m, exp_alerts: []}
      - alertname: TenantbleedBlind
        eval_time: 67m
        exp_alerts: &blind
          - exp_labels: {scenario: user-isolation, urgency: warn}
            exp_annotations:
              summary: "user-isolation could not see a leak if there were one"
              description: "Owners cannot find their own data, or probes get no answer. Run `tenantbleed check`."

  - name: controls fail so early that no probe is counted
    interval: 1m
    input_series:
      - {series: *probes, values: "0x5"}
      - {series: *controlled, values: "0x5"}
      - {series: *failed, values: 0+10x5}
    alert_rule_test:
      - {alertname: TenantbleedBlind, eval_time: 5m, exp_alerts: *blind}

  - name: a blind job that was pushed once alerts
    interval: 1m
    input_series:
      - {series: *probes, values: 200x5}
      - {series: *controlled, values: 3x5}
      - {series: *failed, values: 90x5}
    alert_rule_test:
      - {alertname: TenantbleedBlind, eval_time: 3m, exp_alerts: *blind}

  - name: a lost worker alerts for a while
    interval: 1m
    input_series:
      - {series: tenantbleed_workers_lost_total, values: 0x19 1x30}
    alert_rule_test:
      - {alertname: TenantbleedWorkerLost, eval_time: 19m, exp_alerts: []}
      - alertname: TenantbleedWorkerLost
        eval_time: 20m
        exp_alerts: &lost
          - exp_labels: {urgency: warn}
            exp_annotations:
              summary: "A worker died or hung"
              description: "The run's report says whether its episodes were run again."
      - {alertname: TenantbleedWorkerLost, eval_time: 40m, exp_alerts: []}

  - name: a worker lost before the first scrape alerts
    interval: 1m
    input_series:
      - {series: tenantbleed_workers_lost_total, values: 1x30}
    alert_rule_test:
      - {alertname: TenantbleedWorkerLost, eval_time: 1m, exp_alerts: *lost}
      - {alertname: TenantbleedWorkerLost, eval_time: 20m, exp_alerts: []}
