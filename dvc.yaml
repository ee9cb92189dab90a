# `dvc repro` builds the demo in this checkout and audits it; `dvc metrics show` prints the figures.
#
# The records in reports/ are no stage's output, because DVC deletes a stage's outputs before it runs.

stages:
  simulate:
    cmd: python -m shiftaudit.services.dvc_stages simulate
    deps:
      - shiftaudit/simulation/demo.py
      - shiftaudit/simulation/hospital.py
      - shiftaudit/simulation/incomplete_labels.py
      - shiftaudit/simulation/wards.py
    outs: [demo/tables]
  train:
    cmd: python -m shiftaudit.services.dvc_stages train
    deps: [shiftaudit/simulation/demo.py, shiftaudit/simulation/hospital.py]
    outs: [demo/models]
  audit:
    foreach: ${deployments}
    do:
      cmd:
        - python -m shiftaudit.services.dvc_stages publish
        - shiftaudit audit ${key} --metrics-file demo/metrics/${key}.json
      deps: [demo/tables, demo/models]
      params: [defaults, "deployments.${key}"]
      metrics: ["demo/metrics/${key}.json"]
