"""The names of actions and causes in plain words, for readers who will never see the command line."""

from otel_cache.advice import edits

ACTIONS = {"keep": "Keep as it is"} | {action: edit.title for action, edit in edits.ACTIONS.items()}

CAUSES = {
    "volatile_value": "A value keeps changing",
    "reordered": "The order changes",
    "not_marked": "Caching not requested",
    "below_minimum": "Too short to cache",
    "not_honored": "Request not honoured",
    "unexplained": "Unexplained",
    "concurrent": "Write still in flight",
    "look_back": "Entry out of reach",
    "expired": "Entry expired",
    "breakpoint_misplaced": "Breakpoint misplaced",
    "scope_changed": "Another host or cache key",
    "settings_changed": "Settings changed",
    "history_trimmed": "History trimmed",
    "edited": "Earlier content edited",
    "first_seen": "New content (no fault)",
}
