"""Runs any checkpoint through transformers. Needs torch; the tests do not import it."""
