"""Conformal reasoning for ROS 2: look or ask until a calibrated set holds one answer."""
