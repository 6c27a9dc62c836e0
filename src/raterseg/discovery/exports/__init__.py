"""Annotation tools' exports: whose drawings they hold, and on which images."""
