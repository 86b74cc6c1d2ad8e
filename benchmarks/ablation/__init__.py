"""What each heuristic gains: `python -m benchmarks.ablation SUITE [RULE...] --data DIRECTORY`.

A suite is a module of this package with two names:

- `measure_suite(data_directory)` returns figures by name, such as a mean AUC or CPU seconds.
- `RULES` maps each rule's name to the attributes that switch it off, by dotted path, as in
  `{"dither": {"ocsvm_cli.solver.initialization.DITHER_AMPLITUDE": 0}}`. The path names the
  module that reads the attribute.
"""
