"""The measurements behind docs/figures.md. Each runs with the settings that the command has."""

from minimarket.core.machine import tune_for_torch

tune_for_torch()
