"""Widgets of the Admin page: the policy editor and the fleet view."""
