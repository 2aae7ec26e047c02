"""Pickups and deliveries with loads and time windows."""
