# Run: promtool test rules service_alerts.yml
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: RetinaDown
    interval: 1m
    input_series:
      - {series: 'up{job="retina-screen"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: RetinaDown, eval_time: 6m}
      - alertname: RetinaDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: retina-screen, severity: page}
            exp_annotations: {summary: "A replica cannot be scraped."}
  - name: RetinaErrors
    interval: 1m
    input_series:
      - {series: 'retina_requests_total{route="/v1/screen",status="200"}', values: 0+100x40}
      - {series: 'retina_requests_total{route="/readyz",status="200"}', values: 0+900x40}
      - {series: 'retina_requests_total{route="/v1/screen",status="503"}', values: 0+1x19 20+20x20}
    alert_rule_test:
      - {alertname: RetinaErrors, eval_time: 19m}
      - alertname: RetinaErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 5% of requests fail."}
  - name: RetinaQueueFull
    interval: 1m
    input_series:
      - {series: 'retina_turned_away_total{priority="bulk"}', values: 0+9x20}
      - {series: 'retina_turned_away_total{priority="station"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: RetinaQueueFull, eval_time: 9m}
      - alertname: RetinaQueueFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Stations are being turned away."}
  - name: RetinaSlow
    interval: 1m
    input_series:
      - {series: 'retina_request_seconds_bucket{route="/v1/screen",le="10.0"}', values: 0+10x20 205+5x30}
      - {series: 'retina_request_seconds_bucket{route="/v1/screen",le="30.0"}', values: 0+10x51}
      - {series: 'retina_request_seconds_bucket{route="/v1/screen",le="+Inf"}', values: 0+10x51}
    alert_rule_test:
      - {alertname: RetinaSlow, eval_time: 20m}
      - alertname: RetinaSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "One upload in twenty takes over 10 seconds."}
  - name: RetinaMixedBundles
    interval: 1m
    input_series:
      - {series: 'retina_bundle_info{instance="a",id="old"}', values: 1x40}
      - {series: 'retina_bundle_info{instance="b",id="new"}', values: 1x40}
    alert_rule_test:
      - {alertname: RetinaMixedBundles, eval_time: 20m}
      - alertname: RetinaMixedBundles
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Replicas serve different bundles."}
  - name: RetinaPacsBehind
    interval: 1m
    input_series:
      - {series: 'retina_outbox_due{site="north"}', values: 2x40}
      - {series: 'retina_outbox_due{site="south"}', values: 2x20 0 2x20}
    alert_rule_test:
      - {alertname: RetinaPacsBehind, eval_time: 20m}
      - alertname: RetinaPacsBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {site: north, severity: ticket}
            exp_annotations: {summary: "Reports are not reaching the PACS."}
  - name: RetinaRecordSystemBehind
    interval: 1m
    input_series:
      - {series: 'retina_results_due{site="north",destination="hl7"}', values: 2x40}
      - {series: 'retina_results_due{site="north",destination="fhir"}', values: 2x20 0 2x20}
    alert_rule_test:
      - {alertname: RetinaRecordSystemBehind, eval_time: 20m}
      - alertname: RetinaRecordSystemBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {site: north, destination: hl7, severity: page}
            exp_annotations: {summary: "Results are not reaching the record system."}
