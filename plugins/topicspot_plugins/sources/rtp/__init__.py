"""RTP: bare, and for SIPREC."""
