# Run: promtool test rules clinical_alerts.yml
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1h
tests:
  - name: RetinaReferralWaiting
    interval: 1h
    input_series:
      - {series: 'retina_backlog_age_seconds{site="north",recommendation="refer"}', values: 259200 345600}
      - {series: 'retina_backlog_age_seconds{site="south",recommendation="review"}', values: 777600x1}
    alert_rule_test:
      - {alertname: RetinaReferralWaiting, eval_time: 0h}
      - alertname: RetinaReferralWaiting
        eval_time: 1h
        exp_alerts:
          - exp_labels: {site: north, severity: page}
            exp_annotations: {summary: "A referral has been unreviewed for over 3 days."}
  - name: RetinaBacklogOld
    interval: 1h
    input_series:
      - {series: 'retina_backlog_age_seconds{site="north",recommendation="retake"}', values: 1209600 1296000}
    alert_rule_test:
      - {alertname: RetinaBacklogOld, eval_time: 0h}
      - alertname: RetinaBacklogOld
        eval_time: 1h
        exp_alerts:
          - exp_labels: {site: north, severity: ticket}
            exp_annotations: {summary: "A visit has been on the worklist for over 14 days."}
  - name: RetinaStationFailing
    interval: 1h
    input_series:
      - {series: 'retina_images_total{site="north",station="smeared",status="screened"}', values: 0+3x24}
      - {series: 'retina_images_total{site="north",station="smeared",status="ungradable"}', values: 0+2x24}
      - {series: 'retina_images_total{site="north",station="fine",status="screened"}', values: 0+9x24}
      - {series: 'retina_images_total{site="north",station="fine",status="ungradable"}', values: 0+2x24}
      - {series: 'retina_images_total{site="north",station="quiet",status="ungradable"}', values: 0+1x24}
    alert_rule_test:
      - {alertname: RetinaStationFailing, eval_time: 2h}
      - alertname: RetinaStationFailing
        eval_time: 24h
        exp_alerts:
          - exp_labels: {site: north, station: smeared, status: ungradable, severity: ticket}
            exp_annotations: {summary: "Over 30% of a station's images are ungradable, or rejected."}
  - name: RetinaPositiveRateShift
    interval: 1h
    input_series:
      - {series: 'retina_findings_total{disease="glaucoma",label="absent"}', values: 0+16x72 1172+20x24}
      - {series: 'retina_findings_total{disease="glaucoma",label="present"}', values: 0+4x72 288x24}
    alert_rule_test:
      - {alertname: RetinaPositiveRateShift, eval_time: 72h}
      - alertname: RetinaPositiveRateShift
        eval_time: 96h
        exp_alerts:
          - exp_labels: {disease: glaucoma, severity: ticket}
            exp_annotations: {summary: "The day's positive rate is over 10 points from the week before."}
  - name: RetinaScoreDrift
    interval: 1h
    input_series:
      - {series: 'retina_reference_score{disease="glaucoma"}', values: 0.3x48}
      - {series: 'retina_score_count{disease="glaucoma",camera="ultra_widefield"}', values: 0+10x48}
      - {series: 'retina_score_sum{disease="glaucoma",camera="ultra_widefield"}', values: 0+3x24 73+1x24}
      - {series: 'retina_score_count{disease="glaucoma",camera="conventional"}', values: 0+50x48}
      - {series: 'retina_score_sum{disease="glaucoma",camera="conventional"}', values: 0+45x48}
    alert_rule_test:
      - {alertname: RetinaScoreDrift, eval_time: 24h}
      - alertname: RetinaScoreDrift
        eval_time: 48h
        exp_alerts:
          - exp_labels: {disease: glaucoma, severity: ticket}
            exp_annotations: {summary: "The day's mean score is over 0.15 from the bundle's reference."}
  - name: RetinaInconsistentEyes
    interval: 1h
    input_series:
      - {series: 'retina_compared_eyes_total', values: 0+5x24}
      - {series: 'retina_inconsistent_eyes_total{disease="glaucoma"}', values: 0+2x24}
      - {series: 'retina_inconsistent_eyes_total{disease="macular_edema"}', values: 0+1x24}
    alert_rule_test:
      - {alertname: RetinaInconsistentEyes, eval_time: 3h}
      - alertname: RetinaInconsistentEyes
        eval_time: 24h
        exp_alerts:
          - exp_labels: {disease: glaucoma, severity: ticket}
            exp_annotations: {summary: "The images of over 30% of eyes disagree."}
  - name: RetinaUrgentReferralHeld
    interval: 1h
    input_series:
      - {series: 'retina_results_held{site="north",destination="hl7",urgency="urgent"}', values: 1x2}
      - {series: 'retina_results_held{site="south",destination="hl7",urgency="routine"}', values: 9x2}
    alert_rule_test:
      - {alertname: RetinaUrgentReferralHeld, eval_time: 0h}
      - alertname: RetinaUrgentReferralHeld
        eval_time: 1h
        exp_alerts:
          - exp_labels: {site: north, severity: page}
            exp_annotations: {summary: "A signed urgent referral is held back from the record system."}
