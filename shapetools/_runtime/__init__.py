"""Threads, memory, and what the machine is."""
