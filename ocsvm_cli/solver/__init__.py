"""The One-Class SVM's quadratic programme: the problem, its solvers and their one certificate."""

from ocsvm_cli.solver.certificate import Certificate
from ocsvm_cli.solver.problem import Problem, TracePoint
from ocsvm_cli.solver.solve import Solution, solve

__all__ = ["Certificate", "Problem", "Solution", "TracePoint", "solve"]
