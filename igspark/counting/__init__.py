"""Rows to counts: one kernel, two feeds, and the merge of their partial counts."""
