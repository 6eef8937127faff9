"""The false alarm rates at which a detector's curve is stored, and later drawn."""

import numpy as np

ROC_RATES = np.array([0, 0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2])
