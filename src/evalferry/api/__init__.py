"""What the commands do, as functions. `evalferry` offers them under the names of the commands."""
