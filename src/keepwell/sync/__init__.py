"""Keeping stores equal through a folder that a carrier, such as Dropbox, Syncthing or git, copies between machines."""
