"""Tests of feature groups, the joint multinomial and multi-task fits."""
