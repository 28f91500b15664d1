"""The languages that programs are built in. Adding one is a module here, named in this table."""

from isoarch.provision.languages.c import C

LANGUAGES = (C,)
DRIVERS = tuple(driver for language in LANGUAGES for driver in language.drivers)
