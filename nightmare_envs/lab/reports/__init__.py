"""Pages, figures and intervals."""
