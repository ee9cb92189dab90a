"""What audits and checks say, as types that hold no patient's row."""
