"""What was sent, read and paid, with no advice."""
