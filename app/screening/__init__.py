"""Pure rules: labels, consensus, consistency, recommendation, validation criteria."""
