data_usage:
  entity_id: Id
  primary_output: Risk
  primary_target: Sepsis
  predict_time: ScoringTime
  cohorts:
    - {source: Age, display_name: Age group}
  events:
    - {source: SepsisOnset, display_name: Sepsis, window_hr: 10, offset_hr: 2, usage: target}
    - {source: Admission, usage: intervention}
