"""Optimizer settings, parameter groups and schedules, and one adapter for each framework."""
