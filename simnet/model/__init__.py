"""What a network is: its architecture, its parameters, the activity that they give, and its errors."""
