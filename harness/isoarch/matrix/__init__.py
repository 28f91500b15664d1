"""Running the tests on each target: sessions, deadlines and completeness."""
