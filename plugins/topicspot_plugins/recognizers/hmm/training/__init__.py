"""Trains a model from recordings with transcripts or time labels. Start at `recipe`."""
