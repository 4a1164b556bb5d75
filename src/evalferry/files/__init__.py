"""Reading and writing files, for every tool and format."""
