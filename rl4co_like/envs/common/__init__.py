"""What the envs of all problems share."""
