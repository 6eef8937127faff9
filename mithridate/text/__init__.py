"""Word-substitution attacks on text classifiers."""
