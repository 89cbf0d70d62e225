"""What each subcommand does. `main` imports only the module that the parser names."""
