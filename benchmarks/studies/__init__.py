"""The simulations of `make calibrate`. Each module lists its STUDIES: a trial, how many, and the settings to combine."""
