"""Files to tables to arrays. Nothing here imports TensorFlow at start-up."""
