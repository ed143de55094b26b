"""Voicemail spools and folders of recordings."""
