"""Each way in which work could leave the engine is led back into it, or is refused."""
