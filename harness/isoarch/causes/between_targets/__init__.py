"""Why two targets differ, when each is steady by itself."""
