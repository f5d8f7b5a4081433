"""The papers' tasks: how each is read, put to an agent and scored."""
