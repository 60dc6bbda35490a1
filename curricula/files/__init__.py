"""Pattern files: from tables as people save them to environments."""
