"""The checks of what users pass, and their messages."""
