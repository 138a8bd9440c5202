"""The Debug Adapter Protocol over a machine's hooks: `launching` starts a script, and `attaching` joins a run."""
