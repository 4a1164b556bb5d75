"""The simulations of `make calibrate`. A module's STUDIES each give a trial, how many, and the settings to combine."""
