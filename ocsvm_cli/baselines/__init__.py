"""The detectors that the One-Class SVM is compared with."""
