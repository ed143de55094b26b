"""SIPREC (RFC 7866), by which session border controllers hand calls to a recorder."""
