"""Turns results into a report's statistics, pages, figures and tables. Nothing needs torch."""
