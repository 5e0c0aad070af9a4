"""The checks behind `ci/compat`."""
