"""What the kernel learners share: their checked training data, and the model that predicts."""
