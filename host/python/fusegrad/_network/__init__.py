"""The loss node, its clients, and the messages and communicators between them."""
