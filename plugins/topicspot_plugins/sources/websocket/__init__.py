"""Calls over WebSocket: Twilio, Asterisk, and plain PCM."""
