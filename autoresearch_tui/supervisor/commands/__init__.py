"""Carrying out what the user asks for."""
