"""Fused attention kernels. They see tables, queries and masks, and never a problem."""
