"""What a developer runs by hand, with PYTHONPATH=tests:eval."""
