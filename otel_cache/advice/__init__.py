"""Why a service misses, what to change, and what that will save."""
