"""A student's process: `child` runs in it, `host` controls it, and `rpc` carries plain data between them."""
