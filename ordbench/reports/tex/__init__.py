"""A report's LaTeX: tables that fit a paper, its methods paragraph and its references."""
