"""The cause of each unstable case, as its program was written to have."""

COMMON = {
    "test_cpp[unordered]": "address-order",  # tvm#7321
    "test_cpp[ordered]": "address-order",
    "test_cpp[sizes]": "address-order",
    "test_library": "address-order",
    "test_objects": "address-order",  # pytorch#189839
    "test_objects_in_a_child": "address-order",
    "test_strings": "hash-seed",  # triton#4692
    "test_names": "hash-seed",
    "test_outcome": "hash-seed",
    "test_glob": "directory-order",  # sybil#35
    "test_readdir": "directory-order",
    "test_chunks": "threads",  # pytorch#59863
    "test_core_count": "threads",
    "test_subnormal": "history",  # qiskit-aer#1469
    "test_digits": "history",
    "test_random": "random",
    "test_cpp[device]": "random",
    "test_year": "clock",
    "test_nanoseconds": "clock",
    "test_cpp[year]": "clock",
    "test_file": "path",
    "test_temporary_folder": "path",
    "test_time_zone": "locale",
    "test_decimal_point": "locale",
}
"""Those in cases_*.py."""
DEEPER = {
    "test_c[heap]": "uninitialised",
    "test_c[vast]": "uninitialised",
    "test_c[grown]": "uninitialised",
    "test_c[stack]": "uninitialised",
    "test_c[thread-stack]": "uninitialised",
    "test_cxx[member]": "uninitialised",
    "test_empty[5]": "uninitialised",
    "test_empty[300000]": "uninitialised",
    "test_c[small-buffer]": "alignment",
    "test_c[large-buffer]": "alignment",
    "test_c[stack-buffer]": "alignment",
    "test_cxx[vector]": "alignment",
    "test_array_boundary": "alignment",
    "test_cxx[cache]": "address-order",
    "test_id_as_a_key": "address-order",
    "test_two_functions": "address-order",
    "test_c[arrival]": "race",
    "test_c[openmp]": "race",
    "test_cxx[pool]": "race",
    "test_python_threads": "race",
    "test_executor": "race",
    "test_cxx[collate]": "locale",
    "test_sort_command": "locale",
    "test_strxfrm": "locale",
}
"""Those in deeper_unstable.py."""
