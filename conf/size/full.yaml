# The published networks and recipes.
