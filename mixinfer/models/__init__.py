"""The models that users build. Each turns its inputs into one Likelihood."""
