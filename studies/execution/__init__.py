"""Running a study: planning, training, storing and assembling its tables."""
