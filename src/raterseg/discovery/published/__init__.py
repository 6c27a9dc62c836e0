"""Layouts with fixed names: published data sets, and what other programs write."""
