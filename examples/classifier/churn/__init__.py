"""Predicts which customers of a made-up service will leave."""
