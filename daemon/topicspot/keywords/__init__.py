"""Spots any word from its pronunciation: live, in an index of recordings, and how well."""
