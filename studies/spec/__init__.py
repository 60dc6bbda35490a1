"""From a study file to checked conditions."""
