"""What every layer needs: validators, the layout of summaries, progress, whole files and threads."""
