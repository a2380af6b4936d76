"""Where commands write: a lock, a manifest, and results that change over only when complete."""
