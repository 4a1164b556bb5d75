"""Figures for papers, drawn with Matplotlib from a comparison's own numbers."""
