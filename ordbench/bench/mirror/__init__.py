"""Copies the store into MLflow. The only package that imports MLflow.

It runs as a process of its own (see `tracking`), in the database's folder, so that MLflow's slow
start, its logging and its failures never reach a sweep, and no path has to pass through a URL.
"""

from ordbench.process import collect_less_often

collect_less_often()
