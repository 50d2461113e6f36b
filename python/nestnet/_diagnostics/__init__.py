"""Signs that a result deserves less trust. A check returns its message, or None if all is well."""
