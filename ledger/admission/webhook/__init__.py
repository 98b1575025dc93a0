"""The admission webhook's accounting: counts across namespaces, and reservations for writes yet to be recorded."""
