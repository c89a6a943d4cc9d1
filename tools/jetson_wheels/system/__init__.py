"""Files, processes, the cache and errors: what every stage stands on."""
