"""Trains and checks the sample model; sample/README.md has the commands."""
