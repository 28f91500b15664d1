"""Operations that loop. Python drives each loop, and the engine does all its arithmetic."""
