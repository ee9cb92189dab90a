"""Great Expectations: building, storing and running suites."""
