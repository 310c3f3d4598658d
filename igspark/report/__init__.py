"""Presenting results: terminal tables, worked explanations, CSV and JSON, and HTML pages."""
