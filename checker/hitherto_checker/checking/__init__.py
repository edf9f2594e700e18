"""Running guards over recorded runs, and arguing for what is found."""
