"""Turn a configuration into the objects that it describes, and name the key behind each fault."""
