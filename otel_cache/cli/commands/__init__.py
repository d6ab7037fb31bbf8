"""One module per command. Each defines `command`, and imports heavy modules only when it runs."""
