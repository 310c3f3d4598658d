"""The scheduled job: its configuration, inputs, history, drift, alerts and outputs."""
