# A proposal that no clinician has checked.
# Each node depends on all before it. `shiftaudit graph` drafts much the same; see ../README.md.
- patients: [race, gender, age]
- history: [number_outpatient, number_emergency, number_inpatient]
- admission: [admission_type_id, admission_source_id, medical_specialty]
- diagnoses: [diag_1, diag_2, diag_3, number_diagnoses]
- care: [time_in_hospital, num_lab_procedures, num_procedures, num_medications, A1Cresult, max_glu_serum,
    metformin, insulin, change, diabetesMed, discharge_disposition_id]
- outcome: [readmitted]
