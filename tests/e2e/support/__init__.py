"""What the end-to-end tests stand on. conftest.py lists the fixtures; host.py is the place to start."""
