# docs/monitoring.md says what to do about each. The thresholds are starting points, not evidence.
groups:
  - name: service
    rules:
      - alert: RetinaDown
        expr: up{job="retina-screen"} == 0 or absent(up{job="retina-screen"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: A replica cannot be scraped.}
      - alert: RetinaErrors
        expr: |
          sum(rate(retina_requests_total{status=~"5.."}[10m]))
            / sum(rate(retina_requests_total{route!~"/healthz|/readyz|/metrics"}[10m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 5% of requests fail.}
      - alert: RetinaQueueFull
        expr: sum(increase(retina_turned_away_total{priority="station"}[10m])) > 0
        labels: {severity: page}
        annotations: {summary: Stations are being turned away.}
      - alert: RetinaSlow
        expr: |
          histogram_quantile(0.95,
            sum by (le) (rate(retina_request_seconds_bucket{route="/v1/screen"}[10m]))) > 10
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: One upload in twenty takes over 10 seconds.}
      - alert: RetinaMixedBundles
        expr: count(count by (id) (retina_bundle_info)) > 1
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: Replicas serve different bundles.}
      - alert: RetinaPacsBehind
        expr: max by (site) (retina_outbox_due) > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: Reports are not reaching the PACS.}
      - alert: RetinaRecordSystemBehind
        expr: max by (site, destination) (retina_results_due) > 0
        for: 30m
        labels: {severity: page}
        annotations: {summary: Results are not reaching the record system.}

  - name: clinical
    rules:
      - alert: RetinaReferralWaiting
        expr: max by (site) (retina_backlog_age_seconds{recommendation="refer"}) > 3 * 86400
        labels: {severity: page}
        annotations: {summary: A referral has been unreviewed for over 3 days.}
      - alert: RetinaUrgentReferralHeld
        expr: max by (site) (retina_results_held{urgency="urgent"}) > 0
        for: 1h
        labels: {severity: page}
        annotations: {summary: A signed urgent referral is held back from the record system.}
      - alert: RetinaBacklogOld
        expr: max by (site) (retina_backlog_age_seconds{recommendation!="refer"}) > 14 * 86400
        labels: {severity: ticket}
        annotations: {summary: A visit has been on the worklist for over 14 days.}
      - alert: RetinaStationFailing
        expr: |
          sum by (site, station, status) (increase(retina_images_total{status!="screened"}[1d]))
            / on (site, station) group_left ()
              (sum by (site, station) (increase(retina_images_total[1d])) >= 30) > 0.3
        labels: {severity: ticket}
        annotations: {summary: "Over 30% of a station's images are ungradable, or rejected."}
      - alert: RetinaPositiveRateShift
        expr: |
          abs(
            sum by (disease) (increase(retina_findings_total{label!="absent"}[1d]))
              / (sum by (disease) (increase(retina_findings_total[1d])) >= 200)
            - sum by (disease) (increase(retina_findings_total{label!="absent"}[7d] offset 1d))
              / (sum by (disease) (increase(retina_findings_total[7d] offset 1d)) >= 200)
          ) > 0.1
        labels: {severity: ticket}
        annotations: {summary: The day's positive rate is over 10 points from the week before.}
      - alert: RetinaScoreDrift
        expr: |
          abs(
            sum by (disease) (increase(retina_score_sum{camera!="conventional"}[1d]))
              / (sum by (disease) (increase(retina_score_count{camera!="conventional"}[1d])) >= 200)
            - avg by (disease) (retina_reference_score)
          ) > 0.15
        labels: {severity: ticket}
        annotations: {summary: The day's mean score is over 0.15 from the bundle's reference.}
      - alert: RetinaInconsistentEyes
        expr: |
          sum by (disease) (increase(retina_inconsistent_eyes_total[1d]))
            / on () group_left () (sum(increase(retina_compared_eyes_total[1d])) >= 50) > 0.3
        labels: {severity: ticket}
        annotations: {summary: The images of over 30% of eyes disagree.}
