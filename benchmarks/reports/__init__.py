"""The commands that write the tables and charts of docs/performance.md."""
