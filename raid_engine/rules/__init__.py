"""Association rules within clusters (RAID 3.2)."""
