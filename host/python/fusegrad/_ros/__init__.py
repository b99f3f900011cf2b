"""Reads ROS bags."""
