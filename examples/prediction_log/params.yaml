# Four simulated sites that share one growing log. Outcomes arrive later, in a table that lists only events.

defaults:
  source: {path: data/log.parquet, window: 2026-01-01..2026-02-14}
  target: {path: data/log.parquet, last_days: 60}
  time: scored_at
  timezone: America/New_York
  encounters: {id: stay_id, keep: highest, before: onset_at}
  outcomes: {path: data/events.parquet, key: stay_id, events_only: true, closed: discharged_at}
  label: died
  label_time: recorded_at
  horizon_days: 14
  model: {score: risk}
  threshold: 0.25
  subgroups: [ethnicity]
  owner: Clinical AI lead (simulated data)
  graph:
    demographics: {columns: [female, ethnicity]}
    age: {columns: [age]}
    vitals: {columns: [heart_rate, systolic, temperature, pao2_fio2, urine], parents: [age, demographics]}
    labs: {columns: [bun, sodium, potassium, bicarbonate, bilirubin, wbc, gcs], parents: [age, demographics]}
    surgery: {columns: [elective], parents: [age, demographics, labs, vitals]}
    outcome: {columns: [died], parents: [age, demographics, labs, surgery, vitals]}

deployments:
  north:  # on the last day its feed reports urea nine times too large
    where: {site: north}
  south:  # its patients are older from March on
    where: {site: south}
  east:  # like patients die more often from 25 March on, and the deaths are recorded days later
    where: {site: east}
  west:  # runs a vendor's score in points, and had two days of downtime
    where: {site: west}
    model: {score: points}
    threshold: 49
    metrics: [auroc, sensitivity, alert_rate]
    target: {path: data/log.parquet, last_days: 60, exclude: [2026-03-10..2026-03-11]}
