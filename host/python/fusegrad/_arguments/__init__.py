"""Normalises what a caller gives into arrays by port, and options."""
