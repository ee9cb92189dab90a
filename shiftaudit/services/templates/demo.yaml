# The demo: one mortality model at five simulated hospitals, and a 90-day model at a sixth.
# No real patient is in it.
#
# Each source must be rows that the model was NOT trained on: overfitting would read as drift.

defaults:
  source: {repo: simulated, path: reference.parquet, rev: v1}
  model: {uri: "models:/mortality@champion"}
  label: died
  time: scored_at
  early_warning_days: 0  # only because these logs end in the past; a live one keeps the default
  threshold: 0.25
  subgroups: [ethnicity, female]
  owner: Clinical AI lead (simulated data)
  schedule: {cron: "0 2 * * *", timezone: Europe/London}
  graph:  # the eICU graph of Zhang et al. 2023
    demographics: {columns: [female, ethnicity]}
    age: {columns: [age]}
    vitals: {columns: [heart_rate, systolic, temperature, pao2_fio2, urine], parents: [age, demographics]}
    labs: {columns: [bun, sodium, potassium, bicarbonate, bilirubin, wbc, gcs], parents: [age, demographics]}
    surgery: {columns: [elective], parents: [age, demographics, labs, vitals]}
    outcome: {columns: [died], parents: [age, demographics, labs, surgery, vitals]}

deployments:
  north:  # its patients became older on 23 March, and the model holds
    target: {repo: simulated, path: north.parquet, rev: main}
  east:  # from 24 April, a new assay reports urea six times as high
    target: {repo: simulated, path: east.parquet, rev: main}
  south:  # from 14 April, like patients die more often
    target: {repo: simulated, path: south.parquet, rev: main}
  central:  # from 9 April, young women die more often
    target: {repo: simulated, path: central.parquet, rev: main}
  west:  # unchanged
    target: {repo: simulated, path: west.parquet, rev: main}
  coast:  # from 2 April, more patients die within 90 days; no label has matured yet
    source: {repo: simulated, path: coast-reference.parquet, rev: v1}
    target: {repo: simulated, path: coast.parquet, rev: main}
    model: {score: risk}
    duration: days
    horizon_days: 90
