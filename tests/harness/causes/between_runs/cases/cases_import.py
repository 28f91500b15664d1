import decimal

decimal.getcontext().prec = 5


def test_nothing():
    pass
