"""Many runs, and the comparisons among them."""
