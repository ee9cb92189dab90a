"""Use cases that a command or a web request calls. Those that change a record take the actor."""
