"""The languages that programs are built in. Adding one is a module here, named in this table."""

from isoarch.provision.languages.c import C
from isoarch.provision.languages.fortran import FORTRAN
from isoarch.provision.languages.go import GO
from isoarch.provision.languages.rust import RUST

LANGUAGES = (C, FORTRAN, RUST, GO)
DRIVERS = C.drivers
"""The compilers that every target has. The others are provisioned when some work needs them."""
