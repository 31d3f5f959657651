"""Every benchmark of docs/performance.md, from one command."""
