"""The experts, their average over a sample's errors, and their pool with the mixture."""
