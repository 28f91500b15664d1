"""Operations that loop, with the same bits on every device."""
