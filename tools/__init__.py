"""The programs behind ./dev test, lint, format and fuzz."""
