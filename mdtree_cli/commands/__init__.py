"""One Typer command a file: parse options, call down, print."""
