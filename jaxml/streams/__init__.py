"""What the stream learners share: their input, the threshold that follows a stream, and running metrics."""
