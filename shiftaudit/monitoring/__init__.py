"""Since when: labelled rows watched day by day, with alarms, onsets and recoveries."""
