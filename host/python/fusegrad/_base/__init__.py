"""Arrays, statuses and optional libraries. Every other subpackage may import this one."""
