"""Readers that turn files and SQL results into frames with exact types."""
